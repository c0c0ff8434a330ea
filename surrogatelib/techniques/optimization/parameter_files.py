"""Write the result of `optimize` or `find_extreme` as a JSON file, with an HTML report beside it.

The results' `save` methods call this. Both files carry checksums, by which a later save can tell
whether the user has edited them (see `core.io.replacing`).
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from surrogatelib.core.errors import UserError
from surrogatelib.core.io import replacing
from surrogatelib.core.io.store import atomic_file, check_writable
from surrogatelib.techniques.reporting.result_files import report_path

FORMAT_VERSION = 1


def check_destination(path: Path) -> None:
    """Refuse a path at which the file or its report would overwrite something else."""
    replacing.check_json(path, {"technique": "optimization"}, "optimize")
    replacing.check_page(report_path(path), "optimize")


def check_samples_destination(path: Path, parameters: Path) -> None:
    """Refuse a path for a posterior's samples, unless it is new or has those of `parameters`."""
    check_writable(path)
    if path.resolve() in (parameters.resolve(), report_path(parameters).resolve()):
        raise UserError(f"{path}: the samples need a file of their own")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_file() and parameters.is_file() and parameters.stat().st_size:
        recorded = json.loads(parameters.read_bytes()).get("samples_sha256")
        if recorded == hashlib.sha256(path.read_bytes()).hexdigest():
            return
    raise UserError(
        f"{path}: is not the unedited samples of {parameters}; move it away, or choose another name"
    )


def write_parameters(path: Path, content: Mapping[str, Any], report: str) -> None:
    """Write the JSON file and its report. Each is written atomically.

    Args:
        path: Where the JSON file goes.
        content: Its fields, apart from the header and the checksums.
        report: A page of HTML.
    """
    check_destination(path)
    header = {"format_version": FORMAT_VERSION, "technique": "optimization"}
    text = json.dumps(header | dict(content), indent=1) + "\n"
    files = {
        path: replacing.json_with_checksums(text),
        report_path(path): replacing.page_with_checksum(report),
    }
    replacing.keep_copies_if_unchecked(files)
    for destination, data in files.items():
        with atomic_file(destination) as temporary:
            temporary.write_bytes(data)
