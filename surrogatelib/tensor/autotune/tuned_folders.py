"""Save a tuned program, which `tune` returns, to a folder, and load it again.

The folder has the graph and its configuration in `configuration.json`, the weights in
`weights.safetensors`, and the report. It has no machine code, since the program is compiled again
on its first call. The manual's page on formats describes the files.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy

from surrogatelib.core.errors import UserError, warn
from surrogatelib.core.io.replacing import FolderFormat
from surrogatelib.core.io.store import check_format, explaining_read_errors
from surrogatelib.core.io.surrogate_folders import REPORT, RESULT
from surrogatelib.tensor.autotune.format_1 import shortcut_notices
from surrogatelib.tensor.autotune.tuned_program import TunedProgram
from surrogatelib.tensor.ir.fusion import Configuration
from surrogatelib.tensor.ir.graph import Graph, TensorProgram, compact_json

FORMAT_VERSION = 2

_HEADER = "configuration.json"
_WEIGHTS = "weights.safetensors"
# The checksum covers these fields of the header, and the weights.
_CHECKED_FIELDS = ("graph", "arguments", "results", "configuration", "tied", "types", "checks")


def save_tuned(tuned: TunedProgram, folder: Path, extra_files: Mapping[str, bytes]) -> None:
    """Write the folder atomically. An existing folder is replaced only if it is a tuned program.

    Args:
        tuned: The program.
        folder: Where to write it.
        extra_files: The report and the stored result, by their file names.
    """
    source = tuned.source
    arrays = {str(node_id): weight for node_id, weight in source.weights.items()}
    weights = safetensors.numpy.save(arrays)
    program_fields = {
        "graph": source.graph.to_json(),
        "arguments": list(source.arguments.items()),
        "results": source.results,
        "configuration": tuned.configuration.to_json(),
        "tied": source.tied,
        "types": [source.argument_types, source.result_types],
        "checks": source.checks,
    }
    header = {
        "format_version": FORMAT_VERSION,
        "provenance": tuned.provenance,
        "sha256": _checksum(program_fields, weights),
        **program_fields,
    }
    with _FORMAT.replacing(folder) as temporary:
        (temporary / _HEADER).write_text(_one_field_a_line(header))
        (temporary / _WEIGHTS).write_bytes(weights)
        for name, data in extra_files.items():
            (temporary / name).write_bytes(data)


def check_destination(folder: Path) -> None:
    """Refuse a place where saving a tuned program would destroy something else."""
    _FORMAT.check(folder)


def load_tuned(folder: str | Path) -> TunedProgram:
    """Open a tuned program. It needs Halide to run, but not PyTorch.

    Args:
        folder: A folder that `tensor tune` or `Tuning.save` wrote.

    Returns:
        The program, as a function on arrays.
    """
    tuned = _read(Path(folder))
    warn(tuned.warnings)
    return tuned


def _read(folder: Path) -> TunedProgram:
    path = folder / _HEADER
    with explaining_read_errors(path, "tuned program"):
        header = json.loads(path.read_bytes())
        weights = (folder / _WEIGHTS).read_bytes()
        check_format(header, FORMAT_VERSION, path)
        if header["sha256"] != _checksum(header, weights):
            raise UserError(f"{folder}: damaged; its files are not the ones that were saved")
        arrays = safetensors.numpy.load(weights)
        # Format 1 has only float32, and neither checks nor tied arguments.
        all_floats = [["float32"] * len(header[role]) for role in ("arguments", "results")]
        argument_types, result_types = header.get("types", all_floats)
        source = TensorProgram(
            graph=Graph.from_json(header["graph"]),
            arguments={node_id: tuple(shape) for node_id, shape in header["arguments"]},
            weights={int(node_id): array for node_id, array in arrays.items()},
            results=tuple(tuple(shape) for shape in header["results"]),
            argument_types=tuple(argument_types),
            result_types=tuple(result_types),
            checks=tuple(header.get("checks", ())),
            tied=tuple(tuple(pair) for pair in header.get("tied", ())),
        )
        return TunedProgram(
            source=source,
            configuration=Configuration.from_json(header["configuration"]),
            provenance=header["provenance"],
            warnings=shortcut_notices(source, folder) if header["format_version"] == 1 else [],
        )


def _checksum(fields: Mapping[str, Any], weights: bytes) -> str:
    """Hash the program, to catch a damaged shape or tile, since compiled code checks no bounds."""
    values = [fields[name] for name in _CHECKED_FIELDS if name in fields]
    return hashlib.sha256(compact_json(values).encode() + weights).hexdigest()


def _one_field_a_line(header: Mapping[str, Any]) -> str:
    """Write JSON with one field a line, so that a person can skip the long line of the graph."""
    lines = [f" {compact_json(name)}: {compact_json(value)}" for name, value in header.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


# This says how to recognise such a folder, so that saving never replaces anything else.
_FORMAT = FolderFormat("tuned program", _HEADER, (_WEIGHTS, REPORT, RESULT), _read)
