"""What a build of the book gives the course, and what `benchmarks/book.py` recorded of one."""

import json
from dataclasses import dataclass
from typing import Any

from surrogatebook.records import read_record, results_folder


@dataclass(frozen=True)
class BuildOutput:
    """What the pages' code produced, by the page's name.

    Fields:
        values: What each page glued into its text, by the value's name.
        figures: The WebP image that each captioned cell drew, by its place among those, from 1.
    """

    values: dict[str, dict[str, Any]]
    figures: dict[str, dict[int, bytes]]

    def figure_files(self) -> dict[str, bytes]:
        """The figures by their paths in the record."""
        return {
            f"figures/{page}/{number}.webp": image
            for page, images in self.figures.items()
            for number, image in images.items()
        }


def run_times() -> dict[str, float]:
    """The minutes that each chapter took in the recorded `quick` build, by its name."""
    minutes = read_record("book")["chapters"].seconds / 60
    return minutes.to_dict()


def recorded_output() -> BuildOutput:
    """The numbers and figures of the recorded `quick` build."""
    output = BuildOutput(values={}, figures={})
    for page, name, json_text in read_record("book")["values"].itertuples():
        output.values.setdefault(page, {})[name] = json.loads(json_text)
    for path in (results_folder() / "book" / "figures").glob("*/*.webp"):
        output.figures.setdefault(path.parent.name, {})[int(path.stem)] = path.read_bytes()
    # That build knew only the times of the one before it.
    for page in ("syllabus", "teaching"):
        output.values.setdefault(page, {}).update(run_times())
    return output
