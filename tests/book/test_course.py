"""The notebooks as they are written. `tests/release/test_notebooks.py` runs them."""

import base64
import re
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from surrogatebook.chapters import teaching_chapters
from surrogatebook.course.assignments import EXERCISE_TITLES, read_assignments
from surrogatebook.course.files import READERS, course_files
from surrogatebook.recorded_build import BuildOutput
from surrogatebook.sources import book_root
from surrogatelib.cli import main
from surrogatelib.core.errors import UserError

SOURCE = """\
---
jupytext:
  text_representation: {extension: .md, format_name: myst}
kernelspec: {display_name: Python 3, language: python, name: python3}
surrogatelib:
  smoke: {size: 2}
---
(top)=
# Halves

{cite:t}`pair` saw {glue:text}`share:.0%` {cite:p}`pair,trio`, in {doc}`one` and {doc}`notes`.
A `{name}` stays.

**In brief.** Half is {glue:text}`share:.1%`, as Aa et al. Say so. (Really.) It is <b>less</b>.

% slide: Two *equal* parts
% - Each is $\\frac{1}{2}$, or {glue:text}`share:.0%`.

```{figure} dot.svg
:alt: A dot

A small
dot.
```

```{code-cell} ipython3
:tags: [parameters]
size = 3  # of the thing
```

```{code-cell} ipython3
:tags: [remove-cell]
glue(share=0.5)
page.check_prose(size == 3, "there are three")
```

```{code-cell} ipython3
---
mystnb: {figure: {caption: A drawn half.}}
---
from surrogatebook.pages import Page, glue
```

## Summary

- Halves are equal.

## Exercises

```{exercise} Quick check
:label: halve

Halve it.
```

```{solution-start} halve
:class: dropdown
```

```{code-cell} ipython3
half = size / 2
```

Division does it.

```{solution-end}
```

```{code-cell} ipython3
:tags: [check]
# half: Half of the size.
assert 2 * half == size, "too much, or too little"
```
"""
BIBLIOGRAPHY = """
@misc{pair, author = {Aa, X and van Bb, Y}, title = {On {Two}}, year = {2002}}
@misc{trio, author = {Cc, X and Dd, Y and Ee, Z}, title = {On Three}, year = {2003},
      doi = {10.1/a}}
"""


def small_course(root, source=SOURCE, profile="quick"):
    (root / "book").mkdir()
    (root / "_toc.yml").write_text("chapters: [{file: notes}, {file: one}]")
    files = {
        "one.md": source,
        "notes.md": "# Notes\n\nSee {ref}`top` and {doc}`more`.",
        "more.md": "# More",
        "syllabus.md": "# Syllabus\n\nRead {doc}`one`.",
        "teaching.md": "# Teaching",
        "dot.svg": "<svg/>",
    }
    for name, text in (files | {"references.bib": BIBLIOGRAPHY}).items():
        (root / "book" / name).write_text(text)
    return course_files(root, profile, BuildOutput({"one": {"share": 0.5}}, {"one": {1: b"webp"}}))


def notebooks(root, source=SOURCE, profile="quick"):
    made = small_course(root, source, profile)
    return [nbformat.reads(made[f"{reader}/01-one.ipynb"], 4) for reader in READERS]


def sources(notebook, kind):
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


def test_myst_becomes_plain_markdown(tmp_path):
    student, _ = notebooks(tmp_path)
    opening, _, figure, caption, _, exercise, references = sources(student, "markdown")
    assert opening.startswith(
        "# Halves\n\nAa and van Bb (2002) saw 50% (Aa and van Bb, 2002; Cc et al., 2003), in "
        "[Halves](01-one.ipynb) and [Notes](pages/notes.ipynb).\nA `{name}` stays."
    )
    picture = base64.b64encode(b"<svg/>").decode()
    assert figure == f"![A dot](data:image/svg+xml;base64,{picture})\n\n> A small dot."
    assert exercise == "### Exercise 1 (Quick check)\n\nHalve it."
    assert caption == "> A drawn half."
    assert references.splitlines()[-2:] == [
        "- Aa and van Bb (2002). On Two",
        "- Cc et al. (2003). On Three. [doi:10.1/a](<https://doi.org/10.1/a>)",
    ]
    assert "slide" not in "".join(sources(student, "markdown"))


def test_every_page_that_is_linked_to_is_written(tmp_path):
    made = small_course(tmp_path)
    notes = nbformat.reads(made["student/pages/notes.ipynb"], 4)
    assert "[Halves](../01-one.ipynb) and [More](../pages/more.ipynb)" in notes.cells[0].source
    assert "student/pages/more.ipynb" in made
    assert made["student/README.md"] == "# Syllabus\n\nRead [Halves](01-one.ipynb).\n"


def test_a_deck_has_the_ideas_the_figures_and_the_questions(tmp_path):
    deck = small_course(tmp_path)["slides/01-one.html"]
    assert re.findall(r"<h2>(.*)</h2>", deck) == [
        "Two <em>equal</em> parts",
        "Halves",
        "Halves",
        "In brief",
        "Summary",
        "Exercise 1 (Quick check)",
    ]
    assert re.search(r"<li>Each is .*<mfrac>.*, or 50%.</li>", deck)
    assert f"data:image/webp;base64,{base64.b64encode(b'webp').decode()}" in deck
    assert "<li>Half is 50.0%, as Aa et al. Say so. (Really.)</li>" in deck
    assert "<li>It is &lt;b&gt;less&lt;/b&gt;.</li>" in deck
    assert "Division" not in deck


def test_a_notebook_has_no_check_of_the_prose(tmp_path):
    student, lecturer = notebooks(tmp_path, profile="smoke")
    parameters, clock, imports, _, _ = sources(student, "code")
    assert parameters == "size = 2  # of the thing"
    assert clock.endswith("show_clock()")
    assert imports == "from surrogatebook.pages import Page"
    assert "Division does it." in sources(lecturer, "markdown")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("half = None", "Not solved yet: set half."),
        ("", "Not solved yet: set half."),
        ("half = 1.5", "The check passes."),
        ("half = 2", "The check fails: too much, or too little"),
        ("half = {}", "The check fails: an answer is not of the form asked for (TypeError"),
        (
            "class Half:\n  def __rmul__(self, two):\n    return two / 0\nhalf = Half()",
            "ZeroDivisionError: division by zero, at line 3 of its cell:\n    return two / 0",
        ),
    ],
)
def test_a_check_says_what_it_found_and_raises_nothing(tmp_path, capsys, answer, said):
    student, _ = notebooks(tmp_path)
    variables = {"__name__": "__main__", "size": 3}
    (tmp_path / "cell.py").write_text(answer)
    exec(compile(answer, tmp_path / "cell.py", "exec"), variables)
    exec(sources(student, "code")[-1], variables)
    printed = "".join(capsys.readouterr())
    assert said in printed
    assert "size" not in printed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":tags: [check]", "", "exercise 1 has no cell tagged `check`"),
        ("# half: Half of the size.\n", "", "exercise 1: a check has lines"),
        ("`share:", "`shar:", "no recorded value 'shar'"),
        ("{doc}`one`", "{ref}`tip`", "no heading has the label 'tip'"),
        ("{doc}`one`", "{doc}`won`", "no page has the name 'won'"),
        ("{doc}`one`", "{term}`half`", "cannot show the role term"),
        ("A `{name}` stays.", "```{note}\nHello\n```", "cannot show ```{note}"),
    ],
)
def test_what_a_notebook_cannot_show_is_refused(tmp_path, old, new, message):
    with pytest.raises(UserError, match=re.escape(message)):
        notebooks(tmp_path, SOURCE.replace(old, new))


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    assert main(["course", "-o", str(folder)]) == 0
    return folder


def test_every_chapter_has_three_exercises_and_no_myst(course):
    chapters = teaching_chapters(book_root())
    assert len(chapters) >= 14
    for reader in READERS:
        numbers = []
        for path in sorted((course / reader).glob("*.ipynb")):
            nbformat.validate(notebook := nbformat.read(path, 4))
            prose = "\n".join(sources(notebook, "markdown"))
            assert not re.search(r"(?<!`)\{[a-z:]+\}`|```\{|^:\w+: |^\(.*\)=$", prose, re.M)
            assert "](data:image/" in prose
            found = re.findall(r"^### Exercise (\d+) \((.*)\)", prose, re.M)
            assert tuple(title for _, title in found) == EXERCISE_TITLES
            assert ("**Solution.**" in prose) == (reader == "lecturer")
            numbers += [int(number) for number, _ in found]
        assert len(numbers) >= 3 * len(chapters)
        assert numbers == list(range(1, len(numbers) + 1))


def test_no_students_check_uses_a_name_from_a_solution(course):
    line = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", course]
    result = subprocess.run([*line, "--no-cache"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_every_link_in_a_students_folder_stays_in_it(course):
    student = course / "student"
    paths = [student / "README.md", *student.rglob("*.ipynb")]
    for path in paths:
        text = path.read_text()
        assert "**Solution.**" not in text
        assert not re.search(r"(?<!`)\{(doc|ref|glue:text)\}`", text)
        for link in re.findall(r"\]\((\S+\.ipynb)\)", text):
            assert (path.parent / link).resolve() in paths
    assert "solution" not in paths[0].read_text().lower()


def test_every_deck_has_ideas_and_drawn_figures(course):
    for assignment in read_assignments(book_root()):
        deck = (course / "slides" / f"{assignment.file_stem}.html").read_text()
        assert assignment.chapter.path.read_text().count("\n% slide: ") >= 4
        assert "data:image/webp" in deck
        assert "<h2>In brief</h2>" in deck and "<h2>Summary</h2>" in deck


def test_the_syllabus_has_every_chapter_with_its_run_time(course):
    module = (course / "student" / "README.md").read_text()
    listed = re.findall(r"\]\((\S+\.ipynb)\) \| \d+\.\d \|", module)
    assert sorted(listed) == sorted(path.name for path in (course / "lecturer").glob("*.ipynb"))


@pytest.fixture
def made_once(course, monkeypatch):
    """The command writes the same files as in `course`, without making them again."""
    paths = [path for path in course.rglob("*") if path.is_file()]
    files = {path.relative_to(course).as_posix(): path.read_text() for path in paths}
    monkeypatch.setattr("surrogatebook.course.files.course_files", lambda *_: files)


def test_the_same_course_can_be_written_again(cli, course):
    assert cli("course", "-o", course).status == 0


@pytest.mark.usefixtures("made_once")
def test_a_students_work_is_never_replaced(cli, tmp_path):
    assert str(tmp_path / "student" / "README.md") in cli("course", "-o", tmp_path).out
    worked, removed = sorted((tmp_path / "student").glob("*.ipynb"))[-2:]
    worked.write_text("mine")
    removed.unlink()
    result = cli("course", "-o", tmp_path)
    assert result.status == 2
    assert f"{worked}: differs" in result.err
    assert worked.read_text() == "mine"
    assert not removed.exists()


@pytest.mark.usefixtures("made_once")
def test_a_file_in_the_way_is_named_before_anything_is_written(cli, tmp_path):
    (tmp_path / "lecturer").write_text("")
    result = cli("course", "-o", tmp_path)
    assert result.status == 2
    assert "lecturer: is a file" in result.err
    assert not (tmp_path / "student").exists()


def test_a_slow_cell_shows_a_clock_and_a_quick_one_does_not():
    cells = [
        "from surrogatebook.course import clock\nclock.show_clock()\nclock.show_clock()",
        "clock._SILENT_SECONDS = 1",
        "import time\ntime.sleep(1.3)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook).execute()
    _, quick, slow = notebook.cells
    assert quick.outputs == []
    (shown,) = slow.outputs
    assert re.fullmatch(r"This cell ran for \d+ s", shown.data["text/plain"])
