"""A Sphinx extension for the API page: a public name in backticks links to its own entry."""

import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sphinx.application import Sphinx

PUBLIC_PACKAGES = (
    "surrogatelib",
    "surrogatelib.core",
    "surrogatelib.techniques",
    "surrogatelib.numeric",
    "surrogatelib.x86",
    "surrogatelib.compnet",
    "surrogatelib.tensor",
)

_LITERAL = re.compile(r"(?<![`:])`([\w.]+)`(?!`)")
_TECHNIQUES = ("compile", "adapt", "optimize")


def public_names() -> list[str]:
    """The full name of everything that the library publishes."""
    return [
        f"{package}.{name}"
        for package in PUBLIC_PACKAGES
        for name in import_module(package).__all__
    ]


def setup(app: "Sphinx") -> dict[str, bool]:
    """Sphinx calls this when it loads the extension."""
    app.connect("autodoc-process-docstring", _link_names)
    return {"parallel_read_safe": True}


@cache
def _targets() -> dict[str, str]:
    """The full name for each way in which a docstring may spell it.

    A bare word such as `label` is more often an argument than our function, so it gets no link.
    """
    targets = {}
    for full_name in public_names():
        bare_name = full_name.rpartition(".")[2]
        spellings = {full_name, full_name.removeprefix("surrogatelib."), bare_name}
        for spelling in spellings:
            is_plain_word = spelling.isalpha() and spelling.islower()
            if not is_plain_word or spelling in _TECHNIQUES:
                targets[spelling] = full_name
    return targets


def _link_names(
    _app: "Sphinx", _what: str, own_name: str, _object: Any, _options: Any, lines: list[str]
) -> None:
    def link(literal: re.Match[str]) -> str:
        target = _targets().get(literal[1])
        if target is None or target == own_name:
            return literal[0]
        return f":py:obj:`{literal[1]} <{target}>`"

    lines[:] = [_LITERAL.sub(link, line) for line in lines]
