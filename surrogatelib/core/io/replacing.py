"""Save over our own earlier output, but never over a file that the user wrote or edited.

Everything that we save records the SHA-256 checksum of each of its files. A file is replaced only
if it still matches its checksum. Otherwise the save is refused with a `UserError`.

There are three things that we save: a folder with a JSON header, such as a surrogate's
(`FolderFormat`); a lone JSON file (`check_json`); and a lone page of HTML (`check_page`). The first
release wrote no checksums, so an edit of its files cannot be seen. Those files are copied to the
cache before they are replaced.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.store import atomic_folder, cache_folder, check_writable

# This field of a JSON file maps the name of each file to its checksum.
_CHECKSUMS = "checksums"
# In that map, the JSON file itself has this key in place of its name, so that it can be renamed.
_ITSELF = "."
_PAGE_CHECKSUM = re.compile(rb"<!-- sha256 (\w{64}) -->\n?")
# Stray files, which file managers, editors and git leave in a folder, are kept and never stop a
# save.
_STRAY = re.compile(
    r"\.DS_Store|\._.*|\.localized|Icon\r|Thumbs\.db|desktop\.ini|\.directory|.*~|\..*\.sw.|"
    r"\.ipynb_checkpoints|\.git(keep|ignore|attributes)",
    re.IGNORECASE,
)
# Version 0.1.0 gave its text files no checksum. They are known by these words near their start.
_MARKS = {
    ".html": b'<meta name="generator" content="surrogatelib">',
    ".c": b"made by surrogatelib",
}
# Such a mark is looked for in this many bytes at the start of a file.
_MARKED_BYTES = 1000
_LARGEST_HEADER_BYTES = 2**28  # a larger file is not ours, and is not worth reading


@dataclass(frozen=True)
class FolderFormat:
    """A kind of folder that we save: a JSON header, and other files.

    Fields:
        kind: What messages call it.
        header: The header's name.
        others: The names that its other files may have.
        opener: Reads a folder of this kind, and raises a `UserError` if the folder is not complete.
            It is used to recognise a folder whose header has no checksums.
    """

    kind: str
    header: str
    others: Collection[str]
    opener: Callable[[Path], object]

    def check(self, folder: Path) -> None:
        """Refuse a place that cannot be written, or where saving would destroy something."""
        check_writable(folder)
        if not folder.exists():
            return
        if not folder.is_dir():
            raise UserError(f"{folder}: is a file; a {self.kind} is saved as a folder")
        if folder.samefile(Path.cwd()):
            raise UserError(f"{folder}: the working folder cannot be replaced; name one inside it")
        if os.path.ismount(folder.resolve()):
            raise UserError(f"{folder}: a mount point cannot be replaced; name a folder inside it")
        if objection := self._objection(folder):
            raise UserError(f"{folder}: holds {objection}; move it away, or choose another folder")

    def _objection(self, folder: Path) -> str | None:
        """Describe the first file in the folder that we may not replace, or return None."""
        paths = [path for path in sorted(folder.iterdir()) if not _STRAY.fullmatch(path.name)]
        header = _read_header(folder / self.header)
        for path in paths:
            if path.name not in (self.header, *self.others) or not path.is_file():
                return f"{path.name}, which is no part of a {self.kind}"
            if not header:
                return f"{path.name}, but no {self.header} of ours"
            if not self._is_unedited(path, header):
                return f"{path.name}, which is not as surrogatelib wrote it"
        has_checksums = isinstance(header.get(_CHECKSUMS), dict)
        if paths and not has_checksums:
            try:
                self.opener(folder)
            except UserError as error:
                return f"something that is not a whole {self.kind} ({error})"
        return None

    def _is_unedited(self, path: Path, header: Mapping[str, Any]) -> bool:
        """Whether a file of the folder is as we wrote it, as far as the header can tell."""
        checksums = header.get(_CHECKSUMS)
        if not isinstance(checksums, dict):
            return path.suffix not in _MARKS or _is_marked(path)
        if path.name == self.header:
            return checksums.get(_ITSELF) == _fields_checksum(header)
        return checksums.get(path.name) == _file_checksum(path)

    @contextmanager
    def replacing(self, folder: Path) -> Iterator[Path]:
        """Yield an empty folder to fill. With checksums added, it takes the place of `folder`."""
        self.check(folder)
        with atomic_folder(folder) as fresh:
            yield fresh
            header = fresh / self.header
            files = [path for path in sorted(fresh.iterdir()) if path != header]
            checksums = {path.name: _file_checksum(path) for path in files}
            header.write_bytes(json_with_checksums(header.read_text("utf-8"), checksums))
            if folder.exists():
                self._preserve_users_files(folder, fresh)

    def _preserve_users_files(self, folder: Path, fresh: Path) -> None:
        """Carry stray files over to the fresh folder, and back up any files without checksums."""
        strays = [path for path in folder.iterdir() if _STRAY.fullmatch(path.name)]
        for path in strays:
            if path.is_dir() and not path.is_symlink():
                shutil.copytree(path, fresh / path.name, symlinks=True)
            else:
                shutil.copy2(path, fresh / path.name, follow_symlinks=False)
        if _CHECKSUMS not in _read_header(folder / self.header):
            paths = [folder / name for name in (self.header, *self.others)]
            _keep_copies([path for path in paths if path.exists()])


def json_with_checksums(text: str, others: Mapping[str, str] | None = None) -> bytes:
    """Add a last field of checksums to the text of a JSON object.

    Args:
        text: The JSON object, whose own fields get one checksum.
        others: The checksums of any other files in its folder, by name.
    """
    checksums = {_ITSELF: _fields_checksum(json.loads(text)), **(others or {})}
    # The field is spliced into the text, which keeps the layout that the caller chose.
    unclosed = text.rstrip().removesuffix("}").rstrip()
    return f'{unclosed},\n "{_CHECKSUMS}": {json.dumps(checksums)}\n}}\n'.encode()


def page_with_checksum(text: str) -> bytes:
    """A page of HTML with its checksum in a last comment, for a page that is in no folder."""
    page = text.encode()
    return page + f"<!-- sha256 {hashlib.sha256(page).hexdigest()} -->\n".encode()


def check_json(path: Path, fields: Mapping[str, Any], writer: str) -> None:
    """Refuse to replace a file unless it is one of our JSON files, and has not been edited.

    Args:
        path: Where the new file is to go.
        fields: Values that mark a file of this kind, by name.
        writer: What messages call the command that writes such files.
    """
    if not _has_content(path):
        return
    header = _read_header(path)
    if any(header.get(name) != value for name, value in fields.items()):
        raise _foreign_file_error(path, writer)
    if _CHECKSUMS in header and header[_CHECKSUMS] != {_ITSELF: _fields_checksum(header)}:
        raise _edited_file_error(path)


def check_page(path: Path, writer: str) -> None:
    """Refuse to replace a file unless it is one of our pages, and has not been edited."""
    if not _has_content(path):
        return
    if not _is_marked(path):
        raise _foreign_file_error(path, writer)
    page = path.read_bytes()
    if comment := _PAGE_CHECKSUM.search(page):
        recorded = comment[1].decode()
        without_comment = page.replace(comment[0], b"")
        if recorded != hashlib.sha256(without_comment).hexdigest():
            raise _edited_file_error(path)


def check_sealed(path: Path, seal: Callable[[bytes], bytes], writer: str) -> None:
    """Refuse to replace a file unless it ends with the seal of the rest of it.

    Args:
        path: Where the new file is to go.
        seal: Gives a checksum of some content, in a form of fixed length that may follow it.
        writer: What messages call the command that writes such files.
    """
    if not _has_content(path):
        return
    whole = path.read_bytes()
    content = whole[: -len(seal(b""))]
    if whole != content + seal(content):
        raise _foreign_file_error(path, writer)


def keep_copies_if_unchecked(paths: Iterable[Path]) -> None:
    """Before JSON files or pages are replaced, keep a copy of each that has no checksum."""
    _keep_copies([path for path in paths if _has_content(path) and not _has_checksum(path)])


def _has_checksum(path: Path) -> bool:
    return _CHECKSUMS in _read_header(path) or bool(_PAGE_CHECKSUM.search(path.read_bytes()))


def _keep_copies(paths: Collection[Path]) -> None:
    """Copy to the cache files that we wrote with no checksum, since an edit would go unseen."""
    if not paths:
        return
    checksums = "".join(_file_checksum(path) for path in paths)
    folder_name = hashlib.sha256(checksums.encode()).hexdigest()[:12]
    folder = cache_folder("replaced") / folder_name
    folder.mkdir(exist_ok=True)
    for path in paths:
        shutil.copyfile(path, folder / path.name)
    logging.getLogger("surrogatelib").info(
        "The files to replace have no checksums. In case you edited them, copies are in %s", folder
    )


def _has_content(path: Path) -> bool:
    """Whether a file with content is at this path. Raises an error if no file can be put there."""
    check_writable(path)
    if path.is_dir():
        raise UserError(f"{path}: is a folder; name a file")
    if os.path.lexists(path) and not path.is_file():
        raise UserError(f"{path}: is not an ordinary file; choose another name")
    return path.exists() and path.stat().st_size > 0


def _foreign_file_error(path: Path, writer: str) -> UserError:
    return UserError(f"{path}: was not written by {writer}; choose another name")


def _edited_file_error(path: Path) -> UserError:
    return UserError(
        f"{path}: is not as surrogatelib wrote it; move it away, or choose another name"
    )


def _read_header(path: Path) -> dict[str, Any]:
    """Read a JSON file of ours, which has a `format_version`. Any other file gives `{}`."""
    if not path.is_file() or path.stat().st_size > _LARGEST_HEADER_BYTES:
        return {}
    try:
        header = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return {}
    is_ours = isinstance(header, dict) and "format_version" in header
    return header if is_ours else {}


def _is_marked(path: Path) -> bool:
    """Whether an HTML or C file says near its start that surrogatelib made it."""
    with path.open("rb") as file:
        return _MARKS[path.suffix] in file.read(_MARKED_BYTES)


def _file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fields_checksum(header: Mapping[str, Any]) -> str:
    """The checksum of a JSON file's values, which its spacing and order do not affect."""
    fields = {name: value for name, value in header.items() if name != _CHECKSUMS}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
