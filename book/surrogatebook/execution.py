"""Run one chapter with papermill, and read what the run left in its notebook."""

import ast
import base64
import io
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import nbformat
import yaml
from nbformat import NotebookNode
from PIL import Image

from surrogatebook.chapters import Chapter, caption_of, code_cells, tags_of
from surrogatebook.recorded_build import BuildOutput
from surrogatelib.core.errors import UserError
from surrogatelib.core.running.processes import run_tool

_GLUED_TEXT = "application/papermill.record/text/plain"  # the type of output that `glue` makes


def run_chapter(
    chapter: Chapter, parameters: Mapping[str, Any], output: Path, environment: Mapping[str, str]
) -> None:
    """Execute a chapter.

    The exercises' checks are left out: a changed parameter may rightly change an answer.

    Args:
        chapter: What to run.
        parameters: The values to change, by name.
        output: Where the executed notebook goes. It is replaced only if every cell succeeds.
        environment: Further environment variables for the kernel.
    """
    unfinished = output.parents[1] / "running" / output.name
    unfinished.parent.mkdir(exist_ok=True)
    cells = [cell for cell in chapter.notebook.cells if not _is_check(cell)]
    nbformat.write(NotebookNode(chapter.notebook, cells=cells), unfinished)

    command = _papermill_command(unfinished, parameters, working_folder=output.parent)
    papermill = run_tool(command, seconds=None, environment=environment)

    notebook = nbformat.read(unfinished, as_version=4)
    cells_by_place = _cells_by_place(chapter, notebook)
    for place, cell in cells_by_place.items():
        _relay_warnings(cell, place)
        _raise_any_error(cell, place, unfinished)
    if papermill.returncode:
        cause = papermill.stderr.strip().rpartition("\n")[2]
        raise UserError(f"{_first_unfinished(cells_by_place)} did not finish: {cause}")

    for cell in filter(_is_injected, notebook.cells):
        cell.source = cell.source.replace("# Parameters", "# Changed for this run", 1)
    nbformat.write(notebook, unfinished)
    unfinished.replace(output)


def output_of(executed_notebooks: Iterable[Path]) -> BuildOutput:
    """The numbers and the figures in these executed chapters."""
    output = BuildOutput(values={}, figures={})
    for path in executed_notebooks:
        executed = nbformat.read(path, as_version=4)
        output.values[path.stem] = glued_values(executed)
        output.figures[path.stem] = _captioned_figures(executed)
    return output


def glued_values(executed: NotebookNode) -> dict[str, Any]:
    """What an executed chapter has glued into its text, by name."""
    values = {}
    for cell in code_cells(executed):
        for output in cell.outputs:
            literal = output.get("data", {}).get(_GLUED_TEXT)
            if literal:
                # A new chapter has no recorded run time yet, and `nan` is no Python literal.
                is_float = literal in ("nan", "inf", "-inf")
                value = float(literal) if is_float else ast.literal_eval(literal)
                values[output.metadata.scrapbook.name] = value
    return values


def _captioned_figures(executed: NotebookNode) -> dict[int, bytes]:
    """The image that each captioned cell drew, as WebP, which takes a fraction of a PNG's room."""
    captioned = filter(caption_of, code_cells(executed))
    figures = {}
    for number, cell in enumerate(captioned, start=1):
        for output in cell.outputs:
            if png := output.get("data", {}).get("image/png"):
                webp = io.BytesIO()
                Image.open(io.BytesIO(base64.b64decode(png))).save(webp, "WEBP", quality=90)
                figures[number] = webp.getvalue()
    return figures


def _is_check(cell: NotebookNode) -> bool:
    return "check" in tags_of(cell)


def _is_injected(cell: NotebookNode) -> bool:
    """Whether this is the cell that papermill adds to set the parameters."""
    return "injected-parameters" in tags_of(cell)


def _papermill_command(
    notebook: Path, parameters: Mapping[str, Any], working_folder: Path
) -> list[str]:
    # JSON makes the containers plain. It cannot be passed itself: to YAML, its 1e-05 is text.
    plain_parameters = json.loads(json.dumps(parameters))
    command = [sys.executable, "-m", "papermill", str(notebook), str(notebook)]
    command += ["--cwd", str(working_folder), "--no-progress-bar"]
    command += ["--parameters_yaml", yaml.safe_dump(plain_parameters)]
    return command


def _cells_by_place(chapter: Chapter, executed: NotebookNode) -> dict[str, NotebookNode]:
    """The chapter's own cells in the executed notebook, each under its place in the source."""
    source_cells = zip(chapter.cell_places(), code_cells(chapter.notebook), strict=True)
    places = [place for place, cell in source_cells if not _is_check(cell)]
    cells = [cell for cell in code_cells(executed) if not _is_injected(cell)]
    return dict(zip(places, cells, strict=True))


def _relay_warnings(cell: NotebookNode, place: str) -> None:
    """Show the builder what the cell wrote to standard error, and keep that off the page."""
    for output in list(cell.outputs):
        if output.get("name") == "stderr":
            print(f"{place} warned: {output.text.strip()}", file=sys.stderr)
            cell.outputs.remove(output)


def _raise_any_error(cell: NotebookNode, place: str, notebook: Path) -> None:
    errors = [output for output in cell.outputs if output.output_type == "error"]
    if errors:
        raise UserError(
            f"{place} failed: {errors[0].ename}: {errors[0].evalue}\n"
            f"The notebook up to there, with the traceback, is {notebook}"
        )


def _first_unfinished(cells_by_place: Mapping[str, NotebookNode]) -> str:
    """The place of the cell in which the kernel died; that of the last, if all were completed."""
    for place, cell in cells_by_place.items():
        if cell.metadata.papermill.get("status") != "completed":
            return place
    return list(cells_by_place)[-1]
