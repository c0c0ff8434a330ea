"""Downloads that are verified before they take their place."""

import hashlib
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.progress import progress
from surrogatelib.core.store import atomic_file, download_folder


def git_blob_id(path: Path) -> str:
    """The id that git gives a file's content, as `git hash-object` prints it."""
    header = b"blob %d\0" % path.stat().st_size
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.sha1(header)).hexdigest()


def download(
    url: str,
    path: Path,
    blob_id: str | None,
    *,
    max_bytes: int = 256 * 2**20,
    timeout_seconds: float = 30,
) -> Path:
    """Fetch `url` to `path`, unless that already has the git blob id `blob_id`. Return `path`.

    Without a `blob_id` it is always fetched, and the caller must check it.
    `timeout_seconds` bounds each wait for the server. A failure leaves `path` as it was.
    """
    try:
        if blob_id and path.is_file() and git_blob_id(path) == blob_id:
            return path
        with atomic_file(path) as temporary:
            with temporary.open("wb") as stream:
                stream.writelines(_chunks(url, path.name, max_bytes, timeout_seconds))
            if blob_id and (found := git_blob_id(temporary)) != blob_id:
                raise UserError(f"{url}: not the expected file (blob id {found}, not {blob_id})")
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror})") from error
    return path


def download_data(name: str, base_url: str, blob_ids: Mapping[str, str]) -> Path:
    """Fetch what is missing of a dataset's files into the user's data folder. Return its place."""
    folder = download_folder() / name
    for file, blob_id in blob_ids.items():
        download(f"{base_url.rstrip('/')}/{file}", folder / file, blob_id)
    return folder


def read_page(url: str, max_bytes: int = 2**25, timeout_seconds: float = 30) -> str:
    """The text of a web page."""
    return b"".join(_chunks(url, url, max_bytes, timeout_seconds)).decode(errors="replace")


def _chunks(url: str, label: str, max_bytes: int, timeout_seconds: float) -> Iterator[bytes]:
    if not url.startswith(("http://", "https://")):
        raise UserError(f"{url}: not an http or https address")
    try:
        with urllib.request.urlopen(url, timeout=timeout_seconds) as response:
            promised, received = response.length, 0
            with progress(label, promised, "bytes") as advance:
                while chunk := response.read(2**16):
                    received += len(chunk)
                    if max(received, promised or 0) > max_bytes:
                        raise UserError(f"{url}: larger than the limit of {max_bytes:,} bytes")
                    advance(len(chunk))
                    yield chunk
        if promised and received < promised:
            raise UserError(f"{url}: cut off after {received:,} of {promised:,} bytes; try again")
    except urllib.error.HTTPError as error:
        error.close()
        raise UserError(f"{url}: the server answered {error.code} {error.reason}") from error
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise UserError(f"{url}: download failed ({reason}); check your connection") from error
