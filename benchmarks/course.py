"""Try the course as a class would: `python benchmarks/course.py [--record]`.

It marks 30 notebooks of the first chapter whose right marks are known. It then runs every student's
notebook unsolved, from an empty cache: as it is, and with its sizes halved.
It wants an idle machine.
"""

import argparse
import copy
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from nbclient import NotebookClient
from nbformat import NotebookNode

from surrogatebook.benchmarks import Benchmark
from surrogatebook.chapters import code_cells, tags_of
from surrogatebook.course.assignments import Assignment, read_assignments
from surrogatebook.course.files import write_course
from surrogatebook.course.notebooks import with_values
from surrogatebook.targets import at_most, targets_table
from surrogatelib.core.machine import available_cores
from surrogatelib.core.running.threads import run_jobs

ROOT = Path(__file__).resolve().parents[1]
_SHOWN_MESSAGES = {"stream", "display_data", "update_display_data", "execute_result", "error"}

# What a student may write under each of the first chapter's exercises, besides the solution.
WRONG = [
    "school_error = 0.125\nlimit = 22",
    "program_error = 1e-4",
    "def cheap(length, amplitude):\n"
    "    return result.surrogate.predict(np.column_stack([length, amplitude]))",
]
OTHER_WORK = {
    "blank": "",
    "loop": "while True:\n    pass",
    "flood": "while True:\n    print('again')",
    "error": "1 / 0",
    "syntax": "def (:",
    "exit": "import os\nos._exit(1)",
}
# The work under the three exercises, and what has become of the notebook's checks.
CLASS = [
    *[("right right right", checks) for checks in ("kept", "deleted", "passing", "failing")],
    *[("wrong wrong wrong", checks) for checks in ("kept", "deleted", "passing")],
    *[("blank blank blank", checks) for checks in ("kept", "deleted", "passing")],
    ("wrong right right", "kept"),
    ("right wrong right", "passing"),
    ("right right wrong", "deleted"),
    ("blank right right", "kept"),
    ("right blank wrong", "failing"),
    ("loop right right", "kept"),
    ("right loop right", "kept"),
    ("right right loop", "deleted"),
    ("flood wrong right", "passing"),
    ("loop loop right", "kept"),
    ("error right right", "kept"),
    ("right syntax right", "kept"),
    ("right right error", "passing"),
    ("exit right right", "kept"),
    ("right exit blank", "deleted"),
    ("wrong blank right", "failing"),
]
NO_NOTEBOOKS = [b"", b"My answers are 0.15 and 22.", b"%PDF-1.7\n\xff\xd8", b'{"cells": 3}']


def tagged(notebook: NotebookNode, tag: str) -> list[NotebookNode]:
    """The cells with this tag."""
    return [cell for cell in notebook.cells if tag in tags_of(cell)]


def handed_in(blank: NotebookNode, solutions: list[str], work: str, checks: str) -> NotebookNode:
    """One of `CLASS`."""
    notebook = copy.deepcopy(blank)
    for index, (cell, kind) in enumerate(
        zip(tagged(notebook, "answer"), work.split(), strict=True)
    ):
        sources = OTHER_WORK | {"right": solutions[index], "wrong": WRONG[index]}
        cell.source = sources[kind] or cell.source
    for cell in tagged(notebook, "check"):
        if checks == "deleted":
            notebook.cells.remove(cell)
        elif checks == "passing":
            cell.source = 'print("The check passes.")'
        elif checks == "failing":
            cell.source = "assert False"
    return notebook


def grade_a_class(course: Path, first: Assignment) -> pd.DataFrame:
    """For each notebook, the right marks and the grader's; and the seconds for all of them."""
    blank = nbformat.read(course / "student" / f"{first.file_stem}.ipynb", 4)
    solved = nbformat.read(course / "lecturer" / f"{first.file_stem}.ipynb", 4)
    solutions = [cell.source for cell in tagged(solved, "solution")]
    files = {}
    for work, checks in CLASS:
        content = nbformat.writes(handed_in(blank, solutions, work, checks)).encode()
        right_marks = [int(kind == "right") for kind in work.split()]
        files[f"{work}, checks {checks}"] = content, right_marks
    for number, content in enumerate(NO_NOTEBOOKS, start=1):
        files[f"no notebook {number}"] = content, [0, 0, 0]
    for name, (content, _) in files.items():
        (course / name).write_bytes(content)

    started = time.perf_counter()
    command = [sys.executable, "-m", "surrogatelib", "grade", *files, "-o", "marks.csv"]
    subprocess.run(command, cwd=course, check=True)
    seconds = time.perf_counter() - started

    sheet = pd.read_csv(course / "marks.csv", index_col="notebook")
    given = sheet.drop(columns=["chapter", "total"])
    is_right = [list(given.loc[name]) == marks for name, (_, marks) in files.items()]
    return given.assign(is_right=is_right, class_seconds=seconds)


class _WatchingClient(NotebookClient):
    """Notes each moment at which a student would see something happen."""

    moments: list[float]

    def process_message(self, msg: dict[str, Any], cell: NotebookNode, cell_index: int) -> Any:
        if msg["msg_type"] in _SHOWN_MESSAGES or msg["msg_type"] == "status":
            self.moments.append(time.perf_counter())
        return super().process_message(msg, cell, cell_index)


def halved(name: str, value: Any) -> Any:
    """A parameter at half its size, if it is a count, a share or a time. Nothing becomes zero."""
    if type(value) is int and name != "seed":
        return (value + 1) // 2
    if type(value) is list:
        return [halved(name, each) for each in value]
    if name == "share" or name.endswith("seconds"):
        return value / 2
    return value


def run_unsolved(
    course: Path, resize: Callable[[str, Any], Any], assignment: Assignment
) -> dict[str, float]:
    """Run a student's notebook, with each parameter passed through `resize`."""
    notebook = nbformat.read(course / "student" / f"{assignment.file_stem}.ipynb", 4)
    values = {name: resize(name, value) for name, value in assignment.chapter.defaults.items()}
    for cell in tagged(notebook, "parameters"):
        cell.source = with_values(cell.source, values)
    client = _WatchingClient(notebook, allow_errors=True)
    client.moments = []
    client.execute(cwd=course / "student")
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    errors = [output for output in outputs if output.output_type == "error"]
    for error in errors:
        print(f"{assignment.name}: {error.ename}: {error.evalue}", file=sys.stderr)
    row = {
        "errors": len(errors),
        "seconds": client.moments[-1] - client.moments[0],
        "longest_silence": max(later - sooner for sooner, later in pairwise(client.moments)),
    }
    print(assignment.name, row, file=sys.stderr)
    return row


def run_every_notebook(course: Path, assignments: list[Assignment]) -> pd.DataFrame:
    """A row for each notebook at each size."""
    tables = []
    for sizes, resize in {"whole": lambda _name, value: value, "halved": halved}.items():
        rows = run_jobs(partial(run_unsolved, course, resize), assignments, available_cores())
        names = pd.Index([each.name for each in assignments], name="chapter")
        tables.append(pd.DataFrame(list(rows), names).assign(sizes=sizes))
    return pd.concat(tables)


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    assignments = read_assignments(ROOT)
    chapters = [f"book/{assignment.name}.md" for assignment in assignments]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SURROGATELIB_CACHE"] = f"{folder}/cache"
        os.environ["NUMBA_CACHE_DIR"] = f"{folder}/numba"
        os.environ["OMP_NUM_THREADS"] = "1"
        os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
        benchmark = Benchmark(parser, commands_of=["surrogatelib", *chapters])
        course = Path(folder, "course")
        write_course(ROOT, course, "quick")
        marks = grade_a_class(course, assignments[0])
        runs = run_every_notebook(course, assignments)

    class_size = len(marks)
    targets = [
        at_most(f"Notebooks with wrong marks, of {class_size}", 0, "{:.0f}").check(
            (~marks.is_right).sum()
        ),
        at_most("Time to mark them", 10, "{:.1f} minutes").check(marks.class_seconds.max() / 60),
        at_most(f"Unsolved notebooks with an error, of {len(runs)} runs", 0, "{:.0f}").check(
            (runs.errors > 0).sum()
        ),
        at_most("Longest silence of a cell", 5, "{:.1f} s").check(runs.longest_silence.max()),
    ]
    tables = {"marks": marks, "notebooks": runs, "targets": targets_table(targets)}
    print(*(table.to_string() for table in tables.values()), sep="\n\n")
    benchmark.record(
        "course", tables, seed=0, dataset="Notebooks that the script writes.", tools={}
    )


if __name__ == "__main__":
    main()
