"""Find the directives and roles in MyST Markdown, with the parser that the book is rendered by.

A directive is a fenced block such as a figure. A role is its counterpart within a line, such as a
citation. All other text is passed on exactly as it was written.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin
from mdit_py_plugins.myst_role.index import myst_role

_DIRECTIVE_OPENING = re.compile(r"\{(?P<name>[\w:-]+)\}(?P<argument>.*)")
_OPTION = re.compile(r":(?P<name>[\w-]+):(?P<value>.*)")


@dataclass(frozen=True, kw_only=True)
class Directive:
    """A fenced block that begins with a name in braces.

    Fields:
        name: What is in the braces, such as `figure`.
        argument: The rest of its first line.
        options: The value of each line `:option: value` that follows.
        body: The text after the options.
        line: The number of its first line in the text, from 1.
    """

    name: str
    argument: str
    options: dict[str, str]
    body: str
    line: int


@dataclass(frozen=True)
class Role:
    """A name in braces, such as `doc`, and the content between the backticks that follow it."""

    name: str
    content: str


@dataclass(frozen=True)
class Comment:
    """Lines that begin with `%`, without that sign. The page does not show them."""

    text: str


@dataclass(frozen=True)
class Heading:
    """A heading, and the label of any link target `(label)=` just above it."""

    text: str
    label: str


def split_directives(text: str) -> Iterator[str | Directive | Comment]:
    """Each directive and comment in turn, and the prose between them without its link targets."""
    lines = text.split("\n")
    prose: list[str] = []
    next_line = 0
    for token in _PARSER.parse(text):
        block = _as_directive(token) or _as_comment(token)
        if token.map is None or not (block or token.type == "myst_target"):
            continue
        first_line, end_line = token.map
        prose += lines[next_line:first_line]
        next_line = end_line
        if block:
            yield "\n".join(prose)
            yield block
            prose = []
    yield "\n".join(prose + lines[next_line:])


def directives(text: str) -> list[Directive]:
    """The directives alone."""
    return [part for part in split_directives(text) if isinstance(part, Directive)]


def replace_roles(text: str, replacement: Callable[[Role], str]) -> str:
    """The text with `replacement(role)` in the place of each role. Code is left as it is."""
    lines = text.split("\n")
    blocks = [token.map for token in _PARSER.parse(text) if token.type == "inline" and token.map]
    # From the end, since a replacement may change the number of lines.
    for first_line, end_line in reversed(blocks):
        block = "\n".join(lines[first_line:end_line])
        lines[first_line:end_line] = [_replace_in_block(block, replacement)]
    return "\n".join(lines)


def headings(text: str) -> Iterator[Heading]:
    """A page's headings in turn. The first is its title."""
    tokens = _PARSER.parse(text)
    label = ""
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            yield Heading(tokens[index + 1].content, label)
        label = token.content if token.type == "myst_target" else ""


def _as_directive(token: Token) -> Directive | None:
    opening = _DIRECTIVE_OPENING.fullmatch(token.info)
    if token.type not in ("fence", "colon_fence") or not opening or not token.map:
        return None
    lines = token.content.splitlines()
    options = {}
    while lines and (option := _OPTION.fullmatch(lines[0])):
        options[option["name"]] = option["value"].strip()
        del lines[0]
    return Directive(
        name=opening["name"],
        argument=opening["argument"].strip(),
        options=options,
        body="\n".join(lines).strip(),
        line=token.map[0] + 1,
    )


def _as_comment(token: Token) -> Comment | None:
    if token.type != "myst_line_comment":
        return None
    return Comment("\n".join(line.removeprefix(" ") for line in token.content.split("\n")))


def _replace_in_block(block: str, replacement: Callable[[Role], str]) -> str:
    (inline,) = _PARSER.parseInline(block)
    roles = [token for token in inline.children or [] if token.type == "myst_role"]
    for token in reversed(roles):
        start, end = token.meta["span"]
        role = Role(token.meta["name"], token.content)
        block = block[:start] + replacement(role) + block[end:]
    return block


def _role_with_span(state: StateInline, silent: bool) -> bool:
    """MyST's own rule for a role, which here also notes where the role is in the source."""
    start = state.pos
    is_role = myst_role(state, silent)
    if is_role and not silent:
        state.tokens[-1].meta["span"] = (start, state.pos)
    return is_role


def _make_parser() -> MarkdownIt:
    """Tables are left as paragraphs, so that no two blocks share a line."""
    parser = MarkdownIt("commonmark")
    parser.use(front_matter_plugin)
    parser.use(myst_block_plugin)
    parser.use(colon_fence_plugin)
    parser.inline.ruler.before("backticks", "myst_role", _role_with_span)
    return parser


_PARSER = _make_parser()
