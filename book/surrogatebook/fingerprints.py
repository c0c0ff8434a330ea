"""Fingerprints of the code that made a record. Comments, docstrings and prose do not count."""

import ast
import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

_PACKAGES = ("surrogatelib", "book/surrogatebook")
# These only show or store results, and cannot change a measured value.
_PRESENTATION = ("surrogatelib/techniques/reporting", "book/surrogatebook")
_EXPERIMENTS = ("book/surrogatebook/studies", "book/surrogatebook/estimates.py")
_NOT_RUN = (".pyi", ".typed")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def fingerprint(path: Path) -> str:
    """A short digest of a module's statements, a chapter's code cells, or another file's bytes."""
    if path.suffix == ".py":
        content = _statements(path.read_text(encoding="utf-8")).encode()
    elif path.suffix == ".md":
        # This needs Jupytext. Records import this module, and are read without it.
        from surrogatebook.chapters import code_cells, read_chapter

        cells = code_cells(read_chapter(path).notebook)
        content = "\n".join(_statements(cell.source) for cell in cells).encode()
    else:
        content = path.read_bytes()
    return hashlib.blake2b(content, digest_size=6).hexdigest()


def _statements(source: str) -> str:
    """Python code in one layout, without its comments and docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return ast.unparse(tree)


class CodeSnapshot:
    """The code of a checkout when a run begins, so that an edit during the run is noticed.

    Args:
        root: The checkout.
        source: The chapter or the script that is running.
        commands_of: Folders and chapters, from the root, that the run uses in other processes.
    """

    def __init__(self, root: Path, source: Path, commands_of: Sequence[str] = ()) -> None:
        self._root = root.resolve()
        self._source = source.resolve()
        self._commands_of = commands_of
        files = [path for package in _PACKAGES for path in (self._root / package).rglob("*")]
        files = [path for path in files if path.is_file() and self._shapes_results(path)]
        chapters = [self._root / name for name in commands_of if name.endswith(".md")]
        self._fingerprints = {path: fingerprint(path) for path in [self._source, *chapters, *files]}

    def used(self) -> dict[str, str]:
        """The fingerprint of each file that the run has used so far, by its path from the root.

        Those are its source, the modules that it has imported, and the data files (such as shipped
        models) of their packages.
        """
        module_files = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
        imported = {Path(file).resolve() for file in module_files if file}
        packages = {path.parent for path in imported & self._fingerprints.keys()}
        used = {}
        for path, digest in sorted(self._fingerprints.items()):
            is_data = path.suffix != ".py" and _package_of(path) in packages
            is_run = path == self._source or self._is_under(path, self._commands_of)
            if path in imported or is_data or is_run:
                used[path.relative_to(self._root).as_posix()] = digest
        return used

    def _shapes_results(self, path: Path) -> bool:
        # Python, Numba and our kernels all keep compiled code there, which no other checkout has.
        if "__pycache__" in path.parts or path.suffix in _NOT_RUN:
            return False
        return self._is_under(path, _EXPERIMENTS) or not self._is_under(path, _PRESENTATION)

    def _is_under(self, path: Path, folders: Sequence[str]) -> bool:
        return any(path.is_relative_to(self._root / folder) for folder in folders)


def _package_of(path: Path) -> Path | None:
    """The nearest folder above a file that is a Python package."""
    return next((folder for folder in path.parents if (folder / "__init__.py").exists()), None)
