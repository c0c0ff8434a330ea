"""Call a function that Numba has compiled, without importing Numba.

Numba caches machine code too, but importing it and opening its cache take about 0.4 s. That is
longer than `x86 predict` needs for 100,000 blocks. So the first call of a *kernel* compiles it with
Numba, and saves the result as an object file. Later processes load that file with llvmlite, the
small binding of LLVM on which Numba is built.

A kernel is a module with a function `entry(pointers, lengths)`. These two give the address and the
length of each argument, which is a NumPy array. The function allocates nothing and raises nothing,
so its machine code needs no support from Numba. It runs without the global interpreter lock.
"""

import ctypes
import functools
import hashlib
import importlib
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.store import atomic_file, cache_folder, cache_key

_ENTRY_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_ENTRY_SYMBOL = "entry"
# Compiled code refers to Numba's own helpers, to free memory and to raise errors. A kernel does
# neither, so each helper is given an empty body.
_NUMBA_HELPER = re.compile(r"^declare (.* @(?:numba|NRT)_\w+\(.*\)).*$", re.MULTILINE)
_CHECKSUM_BYTES = 32
_PACKAGES_FOLDER = Path(__file__).parents[2]
_LOADING = threading.Lock()  # LLVM must not be used by two threads at once


class NativeKernel:
    """A compiled function of arrays, which is loaded when it is first called.

    Args:
        module: The full name of the module that defines `entry`.
        includes: The other modules whose code or constants are compiled into it.
    """

    def __init__(self, module: str, includes: tuple[str, ...] = ()) -> None:
        self._module = module
        self._includes = includes

    def __call__(self, *arrays: np.ndarray) -> None:
        """Call `entry`. Each array must be contiguous, and have the type that `entry` expects."""
        assert all(array.flags.c_contiguous for array in arrays)
        pointers = np.array([array.ctypes.data for array in arrays], np.uintp)
        lengths = np.array([len(array) for array in arrays], np.intp)
        with _LOADING:
            entry, _ = self._loaded
        entry(pointers.ctypes.data, lengths.ctypes.data)

    @functools.cached_property
    def _loaded(self) -> tuple[Callable[[int, int], None], Any]:
        """The function, and the object that owns its machine code and so must be kept."""
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        cpu = llvm.get_host_cpu_name()
        features = llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(cpu, features, opt=3, jit=True)

        name = self._object_name(cpu, features, llvm.llvm_version_info)
        machine_code = self._read_saved(name)
        if not machine_code:
            compiled = self._compile()
            code = _NUMBA_HELPER.sub(r"define internal \1 { unreachable }", compiled.inspect_llvm())
            module = llvm.parse_assembly(code)
            module.get_function(compiled.native_name).name = _ENTRY_SYMBOL
            machine_code = machine.emit_object(module)
            self._save(name, machine_code)

        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        engine.finalize_object()
        return _ENTRY_TYPE(engine.get_function_address(_ENTRY_SYMBOL)), engine

    def _object_name(self, *target: object) -> str:
        """A file name that changes with the source, the CPU and the version of LLVM."""
        sources = [_source_of(module).read_bytes() for module in (self._module, *self._includes)]
        return f"{_source_of(self._module).stem}.{cache_key(target, *sources)}.kernel"

    def _folder(self) -> Path:
        """Where machine code is kept: as Numba's is, beside the source if that is writable."""
        folder = _source_of(self._module).with_name("__pycache__")
        is_writable = os.access(folder if folder.exists() else folder.parent, os.W_OK)
        return folder if is_writable else cache_folder("kernels")

    def _read_saved(self, name: str) -> bytes | None:
        """The saved machine code, unless it is absent, or damaged so that it could crash."""
        try:
            saved = (self._folder() / name).read_bytes()
        except (OSError, UserError):
            return None
        checksum, machine_code = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES:]
        return machine_code if hashlib.sha256(machine_code).digest() == checksum else None

    def _save(self, name: str, machine_code: bytes) -> None:
        """Keep the machine code if there is anywhere to. If not, it is only compiled again."""
        with suppress(OSError, UserError), atomic_file(self._folder() / name) as temporary:
            temporary.write_bytes(hashlib.sha256(machine_code).digest() + machine_code)

    def _compile(self) -> Any:
        from numba import cfunc, types

        signature = types.void(types.CPointer(types.voidptr), types.CPointer(types.intp))
        # NumPy's error model omits the checks for division by zero, which would raise.
        compile_function = cfunc(signature, error_model="numpy")
        return compile_function(importlib.import_module(self._module).entry)


def _source_of(module: str) -> Path:
    return _PACKAGES_FOLDER / f"{module.replace('.', '/')}.py"
