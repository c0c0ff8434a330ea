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
import importlib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.core.io.store import atomic_file, cache_folder, cache_key

_ENTRY_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_ENTRY_SYMBOL = "entry"
# Compiled code refers to Numba's own helpers, to free memory and to raise errors. A kernel does
# neither, so each helper is given an empty body.
_NUMBA_HELPER = re.compile(r"^declare (.* @(?:numba|NRT)_\w+\(.*\)).*$", re.MULTILINE)
_PACKAGES_FOLDER = Path(__file__).parents[2]
_LOADING = threading.Lock()  # LLVM must not be used by two threads at once


class Kernel:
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

        path = self._object_path(cpu, features, llvm.llvm_version_info)
        if not path.exists():
            compiled = self._compile()
            code = _NUMBA_HELPER.sub(r"define internal \1 { unreachable }", compiled.inspect_llvm())
            module = llvm.parse_assembly(code)
            module.get_function(compiled.native_name).name = _ENTRY_SYMBOL
            with atomic_file(path) as temporary:
                temporary.write_bytes(machine.emit_object(module))

        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(str(path))
        engine.finalize_object()
        return _ENTRY_TYPE(engine.get_function_address(_ENTRY_SYMBOL)), engine

    def _object_path(self, *target: object) -> Path:
        """Where the machine code is kept: as Numba's is, beside the source if that is writable."""
        names = (self._module, *self._includes)
        sources = [_PACKAGES_FOLDER / f"{name.replace('.', '/')}.py" for name in names]
        key = cache_key(target, *map(Path.read_bytes, sources))
        folder = sources[0].with_name("__pycache__")
        if not os.access(folder if folder.exists() else folder.parent, os.W_OK):
            folder = cache_folder("kernels")
        return folder / f"{sources[0].stem}.{key}.o"

    def _compile(self) -> Any:
        from numba import cfunc, types

        signature = types.void(types.CPointer(types.voidptr), types.CPointer(types.intp))
        # NumPy's error model omits the checks for division by zero, which would raise.
        compile_function = cfunc(signature, error_model="numpy")
        return compile_function(importlib.import_module(self._module).entry)
