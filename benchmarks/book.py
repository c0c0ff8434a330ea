"""Time the `quick` book from an empty cache: `python benchmarks/book.py [--record]`.

It rebuilds `_build/`, and wants an idle machine. The syllabi show the chapters' times, and the
course's notebooks and slides take their numbers and figures from this build.
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path

import nbformat
import pandas as pd

from surrogatebook.benchmarks import Benchmark
from surrogatebook.build import build_book
from surrogatebook.chapters import teaching_chapters
from surrogatebook.execution import output_of
from surrogatebook.recorded_build import BuildOutput
from surrogatebook.targets import Target, targets_table
from surrogatelib.core.timing import time_call
from surrogatelib.x86.datasets import has_bhive
from surrogatelib.x86.llvm.tools import find_llvm

ROOT = Path(__file__).resolve().parents[1]
STAGE = ROOT / "_build" / "stage"


def tables_of(output: BuildOutput, build_seconds: float) -> dict[str, pd.DataFrame]:
    """What the build left in `_build/stage`, and its time beside the target."""
    chapter_seconds = {}
    for chapter in teaching_chapters(ROOT):
        notebook = nbformat.read(STAGE / f"{chapter.name}.ipynb", as_version=4)
        chapter_seconds[chapter.name] = round(notebook.metadata.papermill.duration, 1)
    values = [
        (page, name, json.dumps(value, ensure_ascii=False))
        for page, glued in output.values.items()
        for name, value in glued.items()
    ]
    in_time = Target(
        "Time to build the quick book",
        "20 minutes or less",
        lambda minutes: minutes <= 20,
        "{:.1f} minutes",
    )
    return {
        "chapters": pd.Series(chapter_seconds).rename_axis("chapter").to_frame("seconds"),
        "values": pd.DataFrame(values, columns=["chapter", "name", "json"]).set_index("chapter"),
        "targets": targets_table([in_time.check(build_seconds / 60)]),
    }


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    chapters = [f"book/{chapter.name}.md" for chapter in teaching_chapters(ROOT)]
    with tempfile.TemporaryDirectory() as empty:
        os.environ["SURROGATELIB_CACHE"] = empty
        os.environ["NUMBA_CACHE_DIR"] = f"{empty}/numba"
        benchmark = Benchmark(parser, commands_of=["surrogatelib", "book/surrogatebook", *chapters])
        build = partial(build_book, ROOT, "quick", names=[], overrides={})
        build_seconds = time_call(build)
    output = output_of(sorted(STAGE.glob("*.ipynb")))
    tables = tables_of(output, build_seconds)
    print(tables["chapters"], tables["targets"], sep="\n\n")
    dataset = "BHive, and what is shipped." if has_bhive() else "Only what is shipped."
    benchmark.record(
        "book",
        tables,
        seed=0,
        dataset=dataset,
        tools={"llvm-mca": find_llvm().version},
        files=output.figure_files(),
    )


if __name__ == "__main__":
    main()
