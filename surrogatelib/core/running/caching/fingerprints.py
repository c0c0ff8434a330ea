"""Hash a Python value, code included, so that the digest is the same in every process.

The digest goes into cache keys, so that editing a user's function or its data invalidates its
cached runs. `repr` would not do, since it shortens long arrays, and nor would a pickle, which names
a function without its code. So `fingerprint` walks the value itself. It goes into the user's own
functions and classes, but identifies those of a library only by name.

The method is a Merkle tree: `_parts` breaks a value into smaller values, and the value's digest is
a hash of the digests of those parts. `generators_of` makes a similar walk, to find the random
generators that must be seeded before a function is run.
"""

import copyreg
import dis
import hashlib
import importlib.util
import random
import sys
import sysconfig
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.running.seeding import GENERATORS

_PLAIN_TYPES = (type(None), bool, int, float, complex, str, bytes)
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")  # the bytecode for `value.name`
_LONGEST_CHAIN = 8  # of attributes, as in `package.module.function`
_PICKLE_PROTOCOL = 4
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def fingerprint(value: Any) -> str:
    """Hash the whole of a value. Of a part that cannot be pickled, only the type is hashed."""
    try:
        return _hash(_digest(value, {}))
    except RecursionError:
        raise UserError("a value is nested too deeply to be a key of the cache") from None


def generators_of(function: Any) -> list[Any]:
    """Find the random generators that a function can reach, directly or through the user's code."""
    generators = []
    seen = set()
    waiting = [function]
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        # The operating system's generator cannot be seeded.
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            generators.append(value)
        else:
            waiting += _reachable_from(value)
    return generators


def _reachable_from(value: Any) -> list[Any]:
    """The values that a call of this one could use. A library's code is not searched."""
    if isinstance(value, types.FunctionType) and _is_users(value.__module__):
        return _references(value)
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, types.MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, types.BuiltinMethodType):
        return [value.__self__]
    if isinstance(value, type) and _is_users(value.__module__):
        return list(vars(value).values())
    if _is_users(type(value).__module__):
        attributes = getattr(value, "__dict__", {})  # an object with `__slots__` has none
        return [type(value), *attributes.values()]
    return []


def _digest(value: Any, seen: dict[int, tuple[str, Any]]) -> str:
    """The digest of a value, or its `repr` if it is plain.

    `seen` has the digest of each value so far, by its `id`. It holds the value too, so that the
    value stays alive and no other can take that `id`.
    """
    if type(value) in _PLAIN_TYPES:
        return repr(value)
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return _hash(f"{value.dtype}{value.shape}", value.tobytes())
    if id(value) not in seen:
        # If the value contains itself, the recursion finds this placeholder and stops.
        seen[id(value)] = "a part of itself", value
        parts = [_digest(part, seen) for part in _parts(value)]
        if isinstance(value, set | frozenset):
            parts.sort()
        seen[id(value)] = _hash(f"{type(value).__qualname__}{parts}"), value
    digest, _ = seen[id(value)]
    return digest


def _hash(text: str, data: bytes = b"") -> str:
    return hashlib.blake2b(ascii(text).encode() + data, digest_size=16).hexdigest()


def _parts(value: Any) -> list[Any]:
    """The smaller values that this one is made of."""
    if type(value) in (list, tuple, set, frozenset):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, GENERATORS):
        return []  # it is seeded anew for each run, so its state decides nothing
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.FunctionType):
        if _is_users(value.__module__):
            return [value.__code__, *_references(value)]
        return [value.__module__, value.__qualname__, *_closure(value).values()]
    if isinstance(value, type):
        if _is_users(value.__module__):
            members = {
                name: member for name, member in vars(value).items() if _is_written_by_user(name)
            }
            return [value.__qualname__, value.__bases__, members]
        return [value.__module__, value.__qualname__]
    return _pickled_parts(value)


def _is_written_by_user(name: str) -> bool:
    """Whether the user wrote this attribute of a class, and Python did not add it."""
    return not name.startswith(("__", "_abc_")) or name in ("__call__", "__init__")


def _pickled_parts(value: Any) -> list[Any]:
    """The parts that `pickle` would save of any other object; none if it cannot be pickled."""
    try:
        if hasattr(value, "__wrapped__"):  # a cached or compiled function has this
            return [value.__wrapped__]
        # This is pickle's own protocol, which "reduces" an object to a constructor and its state.
        if reducer := copyreg.dispatch_table.get(type(value)):
            reduced = reducer(value)
        else:
            reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception:
        return []
    if isinstance(reduced, str):  # the name of a global
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_users(module_name: str | None) -> bool:
    """Whether a module is the user's, and not a part of Python or of an installed package."""
    if module_name == "__main__":
        return True
    package = (module_name or "").partition(".")[0]
    path = getattr(sys.modules.get(module_name or ""), "__file__", None)
    return _is_users_file(package, path)


def _is_users_file(package: str, path: str | None) -> bool:
    if path is None or path in ("", "built-in", "frozen"):
        return package not in sys.stdlib_module_names
    is_installed = "site-packages" in path or "dist-packages" in path
    return not (is_installed or package == "surrogatelib" or path.startswith(_STANDARD_LIBRARY))


def _closure(function: types.FunctionType) -> dict[str, Any]:
    """The variables that a function has from the one that encloses it."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            variables[name] = cell.cell_contents
    return variables


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """The bytecode of a function, and of the functions that are defined inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _imported(
    function: types.FunctionType, name: str, level: int, members: tuple[str, ...] | None
) -> tuple[Any, ...]:
    """What an `import` in a function's body brings in, if that is the user's own code."""
    if not isinstance(level, int):  # a huge function has other bytecode before its imports
        return ()
    try:
        name = importlib.util.resolve_name("." * level + name, function.__globals__["__package__"])
        package = importlib.util.find_spec(name.partition(".")[0])
        if package is None:
            return ()
        folders = package.submodule_search_locations or [""]
        if not _is_users_file(package.name, package.origin or next(iter(folders))):
            return ()
        module = __import__(name, fromlist=members or ["__name__"])
    except Exception:  # the function may never reach this import; if it does, its run fails
        return ()
    values = [getattr(module, member, None) for member in members] if members else [module]
    return tuple(map(_contents, values))


def _contents(value: Any) -> Any:
    """All that a module defines, since we cannot see which part is used. Any other value stays."""
    if not isinstance(value, types.ModuleType):
        return value
    return {name: member for name, member in vars(value).items() if not name.startswith("__")}


def _references(function: types.FunctionType) -> list[Any]:
    """List a function's default arguments, and the global and enclosing variables that it reads.

    They are found in its bytecode, where `DEREF` means a variable of an enclosing function. A
    variable that the function assigns or appends to is left out. Such a variable is a counter or a
    log, whose state would give every call another key.
    """
    visible = function.__globals__ | _closure(function)
    read = {}
    written = set()
    instructions = list(_instructions(function.__code__))
    for place, instruction in enumerate(instructions):
        name = instruction.argval
        if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            written.add(name)
        elif instruction.opname == "IMPORT_NAME":
            level, members = (earlier.argval for earlier in instructions[place - 2 : place])
            read[f"import {name} {members}"] = _imported(function, name, level, members)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and name in visible:
            value = visible[name]
            later = instructions[place + 1 : place + _LONGEST_CHAIN]
            loads = takewhile(lambda following: following.opname in _ATTRIBUTE_LOADS, later)
            attributes = [load.argval for load in loads]
            # Of a user's module, only what the function uses counts.
            while attributes and isinstance(value, types.ModuleType) and _is_users(value.__name__):
                name = f"{name}.{attributes[0]}"
                value = getattr(value, attributes.pop(0), None)
            if attributes[:1] == ["append"] and isinstance(value, list):
                written.add(name)
            else:
                read[name] = value
    positional_defaults = function.__defaults__ or ()
    keyword_defaults = function.__kwdefaults__ or {}
    only_read = [value for name, value in read.items() if name not in written]
    return [*positional_defaults, *keyword_defaults.values(), *only_read]
