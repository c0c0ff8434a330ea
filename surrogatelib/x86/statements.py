"""Take lines of assembly apart into comments and statements."""

import re

# A line without any of these is at most one instruction, followed by at most a `#` comment.
needs_lexing = re.compile(r"[;:./=\"']").search

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"{_STRING}|'.'|(#|//|/\*|^\s*;)")
_LABELS = re.compile(r'^\s*(?:(?![c-gs]s\s*:)(?:[\w.$@?]+|"[^"]*")\s*:\s*)*')


def split_comments(text: str, in_comment: bool) -> tuple[str, list[str], bool]:
    """A line's code and comments, and whether it leaves a `/*` open. `in_comment`: one was."""
    code, comments = "", []
    while True:
        if in_comment:
            comment, closed, text = text.partition("*/")
            comments.append(comment)
            in_comment = not closed
        start = next((found for found in _COMMENT.finditer(text) if found[1]), None)
        if start is None:
            return code + text, comments, in_comment
        code, text = f"{code}{text[: start.start()]} ", text[start.end() :]
        if start[1] != "/*":
            return code, [*comments, text], False
        in_comment = True


def split_statements(code: str) -> list[tuple[str, bool]]:
    """The statements between semicolons, without labels, and whether each may be a comment.

    To LLVM a semicolon is a separator. To other assemblers, one after a space starts a comment.
    """
    code = re.sub(_STRING, lambda found: found[0].replace(";", ""), code)
    statements, maybe_comment = [], False
    for piece in code.replace("';'", str(ord(";"))).split(";"):
        if statement := _LABELS.sub("", piece).strip():
            statements.append((statement, maybe_comment))
        maybe_comment |= piece[-1:].isspace()
    return statements
