"""The file that `optimize` writes, with its report beside it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from surrogatelib.core.errors import UserError
from surrogatelib.core.store import atomic_file
from surrogatelib.techniques.reports import MARK

FORMAT_VERSION = 1


def report_path(path: Path) -> Path:
    """Where the report of this file goes."""
    return path.with_suffix(".html") if path.suffix == ".json" else Path(f"{path}.html")


def check_destination(path: Path) -> None:
    """Refuse a place where the file or its report would destroy something else."""
    if not (parent := next(p for p in path.resolve().parents if p.exists())).is_dir():
        raise UserError(f"{path}: {parent} is a file, not a folder")
    for place, mark in ((path, '"technique": "optimization"'), (report_path(path), MARK)):
        if place.is_dir():
            raise UserError(f"{place}: is a folder; name a file, such as parameters.json")
        if place.exists() and place.stat().st_size:
            with place.open("rb") as file:
                if mark.encode() not in file.read(1000):
                    raise UserError(f"{place}: was not written by optimize; choose another name")


def write_parameters(path: Path, content: Mapping[str, Any], report: str) -> None:
    """Write both files, each all at once."""
    check_destination(path)
    header = {"format_version": FORMAT_VERSION, "technique": "optimization"}
    text = json.dumps(header | dict(content), indent=1) + "\n"
    for place, written in ((path, text), (report_path(path), report)):
        with atomic_file(place) as temporary:
            temporary.write_text(written, encoding="utf-8")
