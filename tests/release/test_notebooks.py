"""The course, written by an installed wheel, and run away from the checkout.

SURROGATELIB_COURSE_PROFILE=quick runs it at the size that a class does, which takes far longer.
"""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from surrogatebook.chapters import teaching_chapters
from surrogatebook.course.files import READERS
from tests.release.answer_trials import printed, surprises, trial_notebook

pytestmark = pytest.mark.release
ROOT = Path(__file__).parents[2]
# Numba would compile its loops again for the wheel's copy, so other chapters use the checkout's.
RUN_BY_THE_WHEEL = {"first-surrogate", "your-program", "camera", "mining", "cost-model"}


@pytest.fixture(scope="module")
def away(tmp_path_factory):
    """A folder with the wheel's files, which come before the checkout's, and the course."""
    folder = tmp_path_factory.mktemp("away")
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        folder / "lib",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install, ROOT], check=True)
    environment = os.environ | {"PYTHONPATH": str(folder / "lib"), "JUPYTER_PREFER_ENV_PATH": "1"}
    profile = os.environ.get("SURROGATELIB_COURSE_PROFILE", "smoke")
    command = [sys.executable, "-m", "surrogatelib", "course", "--profile", profile, "-o", "."]
    subprocess.run(command, check=True, cwd=folder, env=environment)
    return folder, environment


@pytest.mark.parametrize("name", [chapter.name for chapter in teaching_chapters(ROOT)])
def test_a_notebook_runs_and_its_checks_are_fair(away, name):
    folder, environment = away
    paths = [next((folder / reader).glob(f"??-{name}.ipynb")) for reader in READERS]
    notebook = trial_notebook(name, *(nbformat.read(path, 4) for path in paths))
    where = nbformat.v4.new_code_cell("import surrogatelib; print(surrogatelib.__file__)")
    notebook.cells.append(where)
    library = folder / "lib" if name in RUN_BY_THE_WHEEL else ROOT
    environment = environment | {"PYTHONPATH": str(library)}
    NotebookClient(notebook, allow_errors=True).execute(cwd=folder / "student", env=environment)
    assert printed(notebook.cells[-1]).startswith(str(library))
    assert surprises(notebook) == []
