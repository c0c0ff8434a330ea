"""Digests of the files that a program is made of, so that an edit empties its cache."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from surrogatelib.core.errors import UserError


def digests(paths: Iterable[Path]) -> list[tuple[Path, str]]:
    """One for each file, each file in a folder, and each nearby module that Python files import."""
    found: dict[Path, str] = {}
    waiting = [(path, path.parent) for path in paths]
    while waiting:
        path, root = waiting.pop()
        if path.is_dir():
            inside = (each for each in path.iterdir() if each.name != "__pycache__")
            waiting += [(each, root) for each in sorted(inside)]
        elif path.resolve() not in found:
            try:
                with path.open("rb") as file:
                    found[path.resolve()] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise UserError(f"{path}: {error.strerror}") from None
            if path.suffix == ".py":
                waiting += [(each, root) for each in _imported(path, root) if each.is_file()]
    return list(found.items())


def _imported(path: Path, root: Path) -> Iterator[Path]:
    """Where the modules that this file names would be, if they are the user's own."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = path.joinpath(*[".."] * level).resolve() if level else root
                for part in filter(None, f"{package}.{alias.name}".split(".")):
                    place /= part
                    yield from (place.with_name(f"{part}.py"), place / "__init__.py")
