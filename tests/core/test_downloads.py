import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from surrogatelib.core.downloads import download, git_blob_id
from surrogatelib.core.errors import UserError

CONTENT = b"hello world\n"
BLOB_ID = "3b18e512dba79e4c8300dd08aeb37f8e728b8dad"  # from `git hash-object`


class Handler(BaseHTTPRequestHandler):
    """Serves CONTENT, well or badly as the path asks."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/stalled":
            self.server.closing.wait()
        if self.path in ("/stalled", "/dropped"):
            return
        self.send_response({"/absent": 404, "/moved": 302}.get(self.path, 200))
        self.send_header("Location", "/file")
        if self.path != "/unsized":
            self.send_header("Content-Length", "100" if self.path == "/cut" else str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(CONTENT.upper() if self.path == "/changed" else CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.closing = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("content", "blob_id"), [(CONTENT, BLOB_ID), (b"", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391")]
)
def test_blob_ids_are_those_of_git(tmp_path, content, blob_id):
    (tmp_path / "file").write_bytes(content)
    assert git_blob_id(tmp_path / "file") == blob_id


@pytest.mark.parametrize("route", ["file", "unsized", "moved"])
def test_downloads_into_a_new_folder(server, tmp_path, route):
    path = tmp_path / "new" / "file"
    assert download(f"{server.url}/{route}", path, BLOB_ID, max_bytes=len(CONTENT)) == path
    assert path.read_bytes() == CONTENT
    assert list(path.parent.iterdir()) == [path]


def test_replaces_a_damaged_file_and_keeps_a_verified_one(server, tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"damaged")
    for _ in range(2):
        assert download(f"{server.url}/file", path, BLOB_ID).read_bytes() == CONTENT
    assert server.requests == ["/file"]


@pytest.mark.parametrize(
    ("route", "options", "cause"),
    [
        ("absent", {}, "the server answered 404"),
        ("changed", {}, "not the expected file"),
        ("cut", {}, "cut off after 12 of 100 bytes"),
        ("dropped", {}, "download failed"),
        ("stalled", {"timeout_seconds": 0.1}, "download failed .*timed out"),
        ("file", {"max_bytes": 11}, "larger than the limit of 11 bytes"),
        ("unsized", {"max_bytes": 11}, "larger than the limit of 11 bytes"),
    ],
)
def test_a_failure_names_its_cause_and_changes_nothing(server, tmp_path, route, options, cause):
    path = tmp_path / "file"
    path.write_bytes(b"before")
    with pytest.raises(UserError, match=f"/{route}: {cause}"):
        download(f"{server.url}/{route}", path, BLOB_ID, **options)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"before"


def test_refuses_an_address_that_is_not_http(tmp_path):
    (tmp_path / "source").write_bytes(CONTENT)
    with pytest.raises(UserError, match="not an http or https address"):
        download((tmp_path / "source").as_uri(), tmp_path / "file", BLOB_ID)


def test_names_a_destination_that_cannot_be_written(server, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(UserError, match="taken/file: cannot be written"):
        download(f"{server.url}/file", tmp_path / "taken" / "file", BLOB_ID)
