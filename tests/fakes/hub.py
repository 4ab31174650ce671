"""A fake Hugging Face Hub on loopback, which serves one directory as every data set."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from threading import Event, Thread
from urllib.parse import parse_qs, quote, unquote, urlparse

from oddsmith.data_loaders.sources.quant_bench import REVISION


class FakeHub(ThreadingHTTPServer):
    """A Hub server. As on the real one, Parquet files are in Xet storage, behind a redirect.

    Attributes:
        faults: For a substring of a URL, the faults of its next GETs: a status code, "truncate" or
            "stall".
        page_size: The number of entries in a page of the tree, and in `siblings`, which is not paginated.
        unlisted: Files that can be downloaded, but that the tree omits.
        commit: The latest commit.
        access_error: An error code for every request, or "login" for a network's login page.
        reported_size: Overrides the listed size of each bar file of Polymarket Users.
    """

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        paths = sorted(path for path in directory.rglob("*") if path.is_file())
        self.files = {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
        self.requests = []
        self.downloaded = []
        self.faults = {}
        self.access_error = None
        self.reported_size = None
        self.page_size = 1_000
        self.unlisted = set()
        self.commit = REVISION
        self.stopped = Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, daemon=True).start()

    def list_entries(self):
        """Return the recursive tree: its directories, then its files."""
        parents = {str(parent) for name in self.files for parent in PurePosixPath(name).parents}
        entries = [
            {"type": "directory", "path": path, "size": 0, "oid": compute_sha1(path.encode())}
            for path in sorted(parents - {"."})
        ]
        for name in sorted(self.files.keys() - self.unlisted):
            entries.append(make_file_entry(name, self.files[name]) | {"size": self.get_size(name)})
        return entries

    def get_size(self, name):
        return (
            self.reported_size if self.reported_size and "ohlcv" in name else len(self.files[name])
        )

    def count_api_calls(self):
        return sum(path.startswith("/api/datasets/") for path in self.requests)

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = unquote(urlparse(self.path).path)
        hub.requests.append(path)
        pending = [
            queue
            for substring, queue in hub.faults.items()
            if substring in unquote(self.path) and queue
        ]
        fault = pending[0].pop(0) if pending and self.command == "GET" else None
        revision = next(iter(re.findall("/([0-9a-f]{40})", path)), hub.commit)
        if hub.access_error == "login":
            self.send_body(b"<html>Log in to the campus network</html>")
        elif hub.access_error == "GatedRepo" and "/resolve/" in path:  # Its listing is public.
            self.send_body(b"{}", 401, {"X-Error-Code": "GatedRepo"})
        elif hub.access_error == "RevisionNotFound" or "nobody/" in path:
            self.send_body(b"{}", 404, {"X-Error-Code": hub.access_error or "RepoNotFound"})
        elif isinstance(fault, int):
            self.send_body(b"{}", fault, {"RateLimit": '"resolvers";r=0;t=0'})
        elif fault == "stall":
            hub.stopped.wait()
        elif "xet-read-token" in path:
            access = {"X-Xet-Cas-Url": f"{hub.url}/cas", "X-Xet-Access-Token": "token"}
            self.send_body(b"{}", 200, access | {"X-Xet-Token-Expiration": 2**32})
        elif path.startswith("/cas"):  # A campus network that blocks Xet.
            self.send_body(b"{}", 403)
        elif "/tree/" in path:
            self.send_tree_page()
        elif "/resolve/" in path:
            self.resolve(path.split("/resolve/")[1].split("/", 1)[1], revision, fault)
        elif path.startswith("/bridge/"):
            self.send_file(path.removeprefix("/bridge/"), revision, fault)
        else:
            names = sorted(hub.files)[: hub.page_size]
            siblings = [{"rfilename": name, "size": hub.get_size(name)} for name in names]
            self.send_body(
                json.dumps({"id": "some/data", "sha": revision, "siblings": siblings}).encode()
            )

    def send_tree_page(self):
        hub = self.server
        url = urlparse(self.path)
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        stop = start + hub.page_size
        entries = hub.list_entries()
        link = {"Link": f'<{hub.url}{url.path}?cursor={stop}>; rel="next"'}
        self.send_body(
            json.dumps(entries[start:stop]).encode(), 200, link if entries[stop:] else None
        )

    def resolve(self, name, revision, fault):
        if name not in self.server.files:
            return self.send_body(b"{}", 404, {"X-Error-Code": "EntryNotFound"})
        if not name.endswith(".parquet") or fault:
            return self.send_file(name, revision, fault)
        data = self.server.files[name]
        url = self.server.url
        headers = {
            "Location": f"{url}/bridge/{quote(name)}",
            "X-Repo-Commit": revision,
            "X-Linked-ETag": compute_sha1(data),
            "X-Linked-Size": len(data),
            "X-Xet-Hash": hashlib.sha256(data).hexdigest(),
            "X-Xet-Refresh-Route": f"{url}/api/datasets/some/data/xet-read-token/{revision}",
        }
        return self.send_body(b"", 302, headers)

    def send_file(self, name, revision, fault):
        data = self.server.files[name]
        if self.command == "GET" and fault is None:
            self.server.downloaded.append(name)
        self.send_body(
            data, 200, {"ETag": compute_sha1(data), "X-Repo-Commit": revision}, fault == "truncate"
        )

    do_HEAD = do_GET

    def send_body(self, body, status=200, headers=None, truncate=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if truncate else body)

    def log_message(self, *_):
        pass


def compute_sha1(data):
    return hashlib.sha1(data).hexdigest()


def make_file_entry(name, data):
    entry = {"type": "file", "path": name, "size": len(data), "oid": compute_sha1(data)}
    if name.endswith(".parquet"):
        checksum = hashlib.sha256(data).hexdigest()
        entry |= {
            "xetHash": checksum,
            "lfs": {"oid": checksum, "size": len(data), "pointerSize": 130},
        }
    return entry
