"""Files on a web server, on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import datacheck
from tests.pipelines import SCHEMA, clicks, parquet
from tests.support import need_module

need_module("aiohttp")

FILES = {"/schema.json": json.dumps(SCHEMA).encode(), "/part.parquet": parquet(clicks(50_000, bad=1))}


class Handler(BaseHTTPRequestHandler):
    """The signature in the query says how it behaves."""

    def do_GET(self):
        path, _, manner = self.path.partition("?sig=hunter2-")
        content = FILES.get(path, b"")
        if manner != "whole" and (span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            content = content[int(span[1]) : int(span[2]) + 1]
        self.send_response({"forbidden": 403, "busy": 503}.get(manner, 200) if path in FILES else 404)
        if manner != "unsized":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_signed_urls(host):
    data, schema = (f"{host}/{name}?sig=hunter2-good" for name in ("part.parquet", "schema.json"))
    report = datacheck.validate(data, schema)
    assert report.to_dict()["rows"] == {"total": 50_000, "bad": 1, "repaired": 0}
    assert report.to_dict()["run"]["data"] == [f"{host}/part.parquet"]
    assert "hunter2" not in report.to_json() + report.to_html()


@pytest.mark.parametrize(
    ("manner", "error", "cause"),
    [
        ("forbidden", datacheck.UsageError, "403"),
        ("busy", datacheck.RetryableError, "503"),
        ("whole", datacheck.UsageError, "does not serve ranges"),
        ("unsized", datacheck.UsageError, "does not tell its size"),
    ],
)
def test_the_servers_faults_are_no_verdict(host, manner, error, cause, monkeypatch):
    monkeypatch.setattr("datacheck.storage.remote.SMALL_FILE_BYTES", 0)  # A small file needs no ranges.
    with pytest.raises(error, match=cause) as caught:
        datacheck.validate(f"{host}/part.parquet?sig=hunter2-{manner}", SCHEMA)
    assert "hunter2" not in str(caught.value)
