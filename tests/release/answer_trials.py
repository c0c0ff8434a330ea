"""One notebook that tries a chapter's checks unsolved, solved, and on the answers in `answers/`.

A file there has a table for each exercise, with lists of code named `right` (in another form than
the solution's) and `wrong` (plausible, or lazy). Each runs just after the solution, so it may use
the solution's variables. They are put back afterwards.
"""

import tomllib
from pathlib import Path

from nbformat.v4 import new_code_cell, new_notebook

KINDS = ("quick-check", "investigation", "open-experiment")
PASSES, FAILS, UNSOLVED = "The check passes.", "The check fails: ", "Not solved yet: "


def has_tag(cell, tag):
    return tag in cell.metadata.get("tags", [])


def trial_notebook(name, student, lecturer):
    """The two notebooks are the same up to the first exercise, so one kernel serves for both."""
    answers = tomllib.loads((Path(__file__).with_name("answers") / f"{name}.toml").read_text())
    student, lecturer = (
        [cell for cell in notebook.cells if cell.cell_type == "code"]
        for notebook in (student, lecturer)
    )
    first = next(index for index, cell in enumerate(student) if has_tag(cell, "answer"))
    assert [cell.source for cell in student[:first]] == [cell.source for cell in lecturer[:first]]

    cells = []

    def add(source, expected=None, about=""):
        cells.append(new_code_cell(source, metadata={"expected": expected, "about": about}))

    for cell in student:
        add(cell.source, UNSOLVED if has_tag(cell, "check") else None, "no answer")
    kinds = iter(KINDS)
    for cell in lecturer[first:]:
        if not has_tag(cell, "check"):
            add(cell.source)
            continue
        kind = next(kinds)
        add(cell.source, PASSES, f"{kind}: the solution")
        add("_solved = {name: value for name, value in globals().items() if name != '_solved'}")
        needs = cell.source.partition("needs='")[2].partition("'")[0] or "True"
        for verdict, expected in (("right", PASSES), ("wrong", FAILS)):
            assert answers[kind][verdict], f"{name}: {kind} has no {verdict} answer"
            for answer in answers[kind][verdict]:
                add(f"if {needs}:\n    exec({answer!r})")
                add(cell.source, expected, f"{kind}: {answer}")
                add("globals().update(_solved)")
    return new_notebook(cells=cells)


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def surprises(executed):
    """Each cell that raised an error, and each check that did not say what was expected."""
    found = []
    for cell in executed.cells:
        errors = [output for output in cell.outputs if output.output_type == "error"]
        found += [f"{error.ename}: {error.evalue}, in\n{cell.source}" for error in errors]
        expected = cell.metadata.get("expected")
        said = printed(cell)
        # A check is not made for want of ngspice, or of an x86 host.
        if expected and expected not in said and "Not checked: " not in said:
            found.append(f"{cell.metadata.about}\nexpected {expected!r}, and got {said!r}")
    return found
