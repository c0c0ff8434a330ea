"""Run a script of `benchmarks/peers`, which fits one library to a table and prints JSON.

The *peers* are other surrogate-modelling libraries, in a virtual environment of their own.
"""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.core.io.store import atomic_file, cache_folder, cache_key
from surrogatelib.core.running.processes import run_tool

# This is part of the key of cached fits. Raise it when a script or a peer's version changes.
_CACHE_VERSION = 1
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

Arrays = Mapping[str, np.ndarray]


def run_peer(environment: Path, script: Path, method: str, data: Arrays) -> dict[str, Any]:
    """Run a script in the peers' environment, unless its result is in the cache."""
    key = cache_key(_CACHE_VERSION, script.name, method, *data.values())
    cached = cache_folder("sweeps") / f"{key}.json"
    if not cached.exists():
        figures = run_script(environment / "bin" / "python", script, method, data)
        with atomic_file(cached) as temporary:
            temporary.write_text(json.dumps(figures))
    return json.loads(cached.read_text())


def run_script(python: Path, script: Path, method: str, data: Arrays) -> dict[str, Any]:
    """Run a script on one thread, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        data_file = Path(folder, "data.npz")
        np.savez(data_file, **data)  # type: ignore[arg-type]
        variables = dict.fromkeys(_THREAD_VARIABLES, "1") | {"SURROGATELIB_CACHE": folder}
        result = run_tool([python, script, method, data_file], seconds=None, environment=variables)
    if result.returncode:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)
