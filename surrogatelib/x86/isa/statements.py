"""Split lines of x86 assembly into comments, labels and statements, for the assembly reader.

A statement is an instruction or a directive, which is a command to the assembler such as `.text`. A
line may hold several statements, between semicolons. Both AT&T and Intel syntax are handled. A
"demangled" name is a C++ name as the programmer wrote it, which some tools print for a label.
"""

import functools
import re
from typing import NamedTuple

from iced_x86 import Mnemonic

# A quick test of whether a line needs the functions below. A line without any of these characters
# holds at most one instruction, and perhaps a `#` comment.
needs_lexing = re.compile(r"[;:./=\"']").search

# The name of a register in either syntax, such as `rax`, `al`, `r8d`, `xmm3` or `k1`.
REGISTER = (
    r"\b(?:[re]?(?:[a-d]x|[sd]i|[sb]p|ip)|[a-d][lh]|(?:[sd]i|[sb]p)l|r\d\d?[dwb]?"
    r"|[xyzt]?mm\d\d?|k[0-7]|st)\b"
)

# The prefixes that may precede a jump, a call or a return, as in `rep ret` or `notrack jmp`.
PREFIXES = r"(?:(?:rep[ez]?|repn[ez]|notrack|bnd|[cd]s|data16|addr32|rex[\w.]*|\{\w+\})\s+)*"

_STRING = r'"(?:[^"\\]|\\.)*"'
# This finds the start of a comment. It matches quoted strings and characters too, so that a `#`
# inside one is skipped. Nor does a `#` start a comment in a demangled name such as
# `{lambda(int)#1}`.
_QUOTED_OR_COMMENT = re.compile(rf"{_STRING}|'.'|(?P<comment>#(?!\d+}})|//|/\*|^\s*;)")
# A label is a name and a colon. But `fs:` is a segment register, and `std::` is part of a name.
_LABEL = re.compile(r'\s*(?![c-gs]s\s*:)([\w.$@?]+|"[^"]*")\s*:(?!:)')
# A demangled name, such as `int sum<int>(int const*) [clone .cold]:`, may hold almost anything.
_DEMANGLED_LABEL = re.compile(r"(?!.*%\w)(?=.*([()<>]|::| for )).*:")

# A listing's addresses become labels that start with this.
ADDRESS_LABEL_PREFIX = "at_"
# Whether a label is one that a tool makes, and so names no function: `.L3`, `LBB0_2`, `$LL4@dot`
# (or `_LL4_dot`, as we rewrite it), `1`, or a listing's address.
is_local_label = re.compile(rf"[.$\d]|L(BB|tmp|\d+$)|_L[LN]\d|{ADDRESS_LABEL_PREFIX}0x").match

# Words that can start an instruction, but are not in iced-x86's list of mnemonics. They are
# prefixes such as `lock`, aliases such as `jz` for `je`, and AT&T's names such as `movzbl` and
# `cltq`.
_OTHER_MNEMONICS = re.compile(
    r"lock|rep(n?[ez])?|notrack|bnd|data16|addr32|[c-gs]s|(j|set|cmov)n?([abgl]e?|[ceopsz])[wlq]?"
    r"|mov[sz][bwl][wlq]|movabsq?|c(btw|wt[ld]|lt[dq]|qto)|v?cmp[a-z_]+[ps][sd]"
)
_SIZE_SUFFIXES = tuple("bwlqstxy")  # AT&T syntax writes `addq` for a 64-bit `add`


class Statement(NamedTuple):
    """An instruction or a directive, with the labels before it.

    Fields:
        labels: Their names, without colons.
        text: The instruction or directive, which may be empty.
        maybe_comment: Whether it follows a space and a semicolon. To LLVM a semicolon separates
            statements, but to other assemblers such a semicolon starts a comment.
    """

    labels: list[str]
    text: str
    maybe_comment: bool


class SplitLine(NamedTuple):
    """A line's code and its comments, and whether the line leaves a `/*` open."""

    code: str
    comments: list[str]
    ends_in_comment: bool


@functools.cache
def _mnemonics() -> set[str]:
    return {name.lower() for name in vars(Mnemonic) if name.isupper()}


def is_mnemonic(word: str) -> bool:
    """Whether an instruction can start with this word, in either syntax."""
    word = word.lower()
    if word in _mnemonics():
        return True
    if word.endswith(_SIZE_SUFFIXES) and word[:-1] in _mnemonics():
        return True
    return bool(_OTHER_MNEMONICS.fullmatch(word))


def split_comments(text: str, in_comment: bool) -> SplitLine:
    """Separate a line's code from its comments.

    Args:
        text: The line.
        in_comment: Whether an earlier line left a `/*` open.
    """
    code = ""
    comments = []
    while True:
        if in_comment:
            comment, closing_mark, text = text.partition("*/")
            comments.append(comment)
            in_comment = not closing_mark
        opening = _find_comment(text)
        if opening is None:
            return SplitLine(code + text, comments, in_comment)
        code += text[: opening.start()] + " "
        text = text[opening.end() :]
        if opening["comment"] != "/*":  # any other comment runs to the end of the line
            return SplitLine(code, [*comments, text], False)
        in_comment = True


def _find_comment(text: str) -> re.Match[str] | None:
    """The first mark that starts a comment, outside quotes."""
    for match in _QUOTED_OR_COMMENT.finditer(text):
        if match["comment"]:
            return match
    return None


def split_labels(piece: str) -> tuple[list[str], str]:
    """Split text such as `top: dec ecx` into its leading labels and the remaining statement."""
    labels = []
    end = 0
    while label := _LABEL.match(piece, end):
        labels.append(label[1])
        end = label.end()
    text = piece[end:].strip()
    if text.endswith(":") and _DEMANGLED_LABEL.fullmatch(text):
        return [*labels, text.removesuffix(":")], ""
    return labels, text


def split_statements(code: str) -> list[Statement]:
    """Split a line that has no comments into the statements between its semicolons."""
    # A quoted semicolon is no separator. Strings are only data, so their semicolons can be dropped.
    # The character `';'` may be an operand, so it is replaced by its ASCII code.
    code = re.sub(_STRING, lambda string: string[0].replace(";", ""), code)
    code = code.replace("';'", str(ord(";")))
    statements = []
    maybe_comment = False
    for piece in code.split(";"):
        labels, text = split_labels(piece)
        statements.append(Statement(labels, text, maybe_comment))
        # After a space and a semicolon, all the rest of the line may be a comment.
        if piece[-1:].isspace():
            maybe_comment = True
    return statements
