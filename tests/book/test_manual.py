"""The reference pages keep up with the code."""

import argparse
import ast
import re
from pathlib import Path

import pytest

from surrogatebook.site.api_links import public_names
from surrogatelib import __version__
from surrogatelib.cli import build_parser

BOOK = Path(__file__).parents[2] / "book"


def commands(parser):
    groups = [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    return (
        [leaf for each in groups[0].choices.values() for leaf in commands(each)]
        if groups
        else [parser]
    )


@pytest.mark.parametrize("command", commands(build_parser()), ids=lambda command: command.prog)
def test_each_commands_flags_are_those_in_the_manual(command):
    usage = re.search(rf"^{command.prog} .*", (BOOK / "commands.md").read_text(), re.MULTILINE)[0]
    flags = {flag for action in command._actions for flag in action.option_strings}
    assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", usage)) == flags - {"-h", "--help"}


def test_the_public_names_are_those_in_the_manual():
    public = set(public_names())
    assert (
        set(re.findall(r"\.\. (?:auto\w+|py:data):: ([\w.]+)", (BOOK / "api.md").read_text()))
        == public
    )


def test_the_kinds_of_notice_are_those_in_the_manual():
    kinds = set()
    for path in (BOOK.parent / "surrogatelib").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            is_call = isinstance(node, ast.Call) and node.args
            if is_call and ast.unparse(node.func) in ("Notice", "RunError", "self._fail"):
                kinds |= set(re.findall(r"'([a-z-]+)'", ast.unparse(node.args[0])))
    first_cells = re.findall(r"^\| (.+?) \|", (BOOK / "messages.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(.+?)`", " ".join(first_cells))) == kinds


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch, capsys, quick_candidates):
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", (BOOK / "api.md").read_text(), re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert "is the fastest candidate within 10% MAPE" in printed
    assert "from scratch" in printed
    assert "'setup': 4}" in printed


@pytest.mark.parametrize(
    ("paper", "figures", "tables"), [("Renda", 5, 4), ("Weber", 44, 1), ("Kaufman", 4, 3)]
)
def test_every_figure_and_table_of_a_paper_has_a_row(paper, figures, tables):
    section = (BOOK / "exhibits.md").read_text().split(f"## {paper}")[1].split("\n## ")[0]
    rows = re.findall(r"^\| ((?:Figure|Table) \d+) \| .+ \| (.+) \|$", section, re.MULTILINE)
    numbers = [f"Figure {n + 1}" for n in range(figures)] + [
        f"Table {n + 1}" for n in range(tables)
    ]
    assert [number for number, _ in rows] == numbers
    assert all(re.search(r"\{(doc|ref)\}`|^Not \w+: |^A listing", here) for _, here in rows)


def test_the_lock_has_only_pins_and_the_citation_has_our_version():
    _, *pins = (BOOK.parent / "requirements.lock").read_text().splitlines()
    assert pins
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", pin) for pin in pins)
    assert f"\nversion: {__version__}\n" in (BOOK.parent / "CITATION.cff").read_text()
