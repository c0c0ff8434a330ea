"""What every export to C needs: a name that is free for its function, and a seal for its files."""

import ctypes
import ctypes.util
import hashlib
import re

from surrogatelib.core.errors import UserError

# C's keywords, and the names that an exported file uses itself.
_RESERVED_NAMES = """
    auto bool break case char const continue default do double else enum extern false float for goto
    if inline int long register restrict return short signed sizeof static struct switch true
    typedef union unsigned void volatile while main exp log sqrt isfinite NAN INFINITY
"""


def check_c_name(name: str) -> None:
    """Refuse a name for a function that is no identifier, or that C or its libraries have taken."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise UserError(f"{name!r} is no name for a C function; use letters, digits and _")
    maths_library = ctypes.util.find_library("m")
    is_in_library = maths_library is not None and hasattr(ctypes.CDLL(maths_library), name)
    if name in _RESERVED_NAMES.split() or is_in_library:
        raise UserError(f"{name!r} already has a meaning in C; try {name}_surrogate")


def c_checksum(content: bytes) -> bytes:
    """A comment to end a file with, by which `check_sealed` knows that it has not been edited."""
    return f"/* sha256 {hashlib.sha256(content).hexdigest()} */\n".encode()
