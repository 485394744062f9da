"""The S3 requests that pyarrow cannot make alone: a listing with ETags, and a read with no look-up before it.

Uploads and copies stay with pyarrow, which also works out the endpoint and the region.
"""

from __future__ import annotations

import http.client
import os
import random
import ssl
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_plus
from xml.etree import ElementTree

from datacheck.storage.s3_signing import Keys, signed

_FIRST_PAUSE_SECONDS = 0.1
_PASSING_STATUSES = 408, 429
_PASSING_CODES = "RequestTimeout", "SlowDown", "OperationAborted"


class S3Object(NamedTuple):
    size: int
    etag: str
    modified: int  # in whole seconds, so it cannot tell two quick writes apart


class _S3Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class S3Client:
    """Paths are `bucket/key`. Safe to use from several threads, and after a fork."""

    def __init__(self, options: Mapping[str, Any], keys: Callable[[], Keys], attempts: int) -> None:
        """`options` are those of pyarrow's S3FileSystem."""
        self._options, self._keys, self._attempts = options, keys, attempts
        scheme, _, self._endpoint = str(options["endpoint_override"] or "").rstrip("/").rpartition("://")
        self._tls = None
        if (scheme or options["scheme"]) == "https":
            self._tls = ssl.create_default_context(cafile=options.get("tls_ca_file_path") or None)
        self._idle: dict[tuple[int, str], list[http.client.HTTPConnection]] = {}  # by process and host
        weakref.finalize(self, _close_all, self._idle)

    def objects(self, prefix: str, page: int = 1_000) -> Iterator[tuple[str, S3Object]]:
        """Those whose paths start so, in order, with their paths."""
        bucket, _, start = prefix.partition("/")
        query = {"list-type": "2", "prefix": start, "encoding-type": "url", "max-keys": str(page)}
        while True:
            listed = ElementTree.fromstring(self._request("GET", bucket, query).body)
            is_encoded = listed.findtext("{*}EncodingType") == "url"
            for each in listed.iterfind("{*}Contents"):
                fields = {field.tag.rpartition("}")[2]: field.text or "" for field in each}
                key = unquote_plus(fields["Key"]) if is_encoded else fields["Key"]
                modified = int(datetime.fromisoformat(fields["LastModified"]).timestamp())
                yield f"{bucket}/{key}", S3Object(int(fields["Size"]), _bare(fields["ETag"]), modified)
            if listed.findtext("{*}IsTruncated") == "false":
                return
            if not (token := listed.findtext("{*}NextContinuationToken")):
                raise OSError("its listing is cut short")
            query["continuation-token"] = token

    def has_folder(self, path: str) -> bool:
        return self._first_path(f"{path}/") is not None or "/" not in path

    def _first_path(self, prefix: str) -> str | None:
        try:
            return next((path for path, _ in self.objects(prefix, page=1)), None)
        except PermissionError:
            # A server may deny a prefix with a wildcard to keys that can list the folder before it.
            if "*" not in prefix:
                raise
            folder = prefix.partition("*")[0].rpartition("/")[0]
            return next((path for path, _ in self.objects(f"{folder}/") if path.startswith(prefix)), None)

    def look_up(self, path: str) -> S3Object | None:
        if "/" not in path:
            return None
        try:
            headers = self._request("HEAD", path).headers
        except FileNotFoundError:
            return None
        except PermissionError:
            # To keys that may list only some prefixes, AWS denies an absent object instead of missing it.
            if self._first_path(path) == path:
                raise
            return None
        modified = int(parsedate_to_datetime(headers["Last-Modified"]).timestamp())
        return S3Object(int(headers["Content-Length"]), _bare(headers["ETag"]), modified)

    def read(self, path: str, start: int, end: int | None = None) -> tuple[bytes, int, str]:
        """The bytes, the object's size and its ETag. A negative start counts from the end."""
        span = f"bytes={start}" if end is None else f"bytes={start}-{end - 1}"
        status, headers, body = self._request("GET", path, headers={"range": span}, allowed=416)
        if status == 416:  # The object has none of these bytes.
            if (found := self.look_up(path)) is None:
                raise FileNotFoundError("it is gone")
            return b"", found.size, found.etag
        size = int(headers["Content-Range"].rpartition("/")[2]) if status == 206 and body else len(body)
        return body, size, _bare(headers["ETag"])

    def delete(self, path: str) -> None:
        self._request("DELETE", path)

    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        allowed: int | None = None,
    ) -> _S3Response:
        host, resource = self._address(path)
        spelled = "&".join(f"{name}={quote(text, safe='')}" for name, text in sorted((query or {}).items()))
        headers, failure = {"host": host, **(headers or {})}, OSError()
        for attempt in range(self._attempts):
            if attempt:
                time.sleep(random.uniform(0.5, 1) * _FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
            all_headers = signed(method, resource, spelled, headers, self._keys(), self._options["region"])
            try:
                reply = self._send(host, method, f"{resource}?{spelled}".rstrip("?"), all_headers)
            except (OSError, http.client.HTTPException) as error:
                failure = OSError(str(error) or repr(error))
                continue
            if reply.status < 300 or reply.status == allowed:
                return reply
            failure = _error_of(reply)
            if isinstance(failure, FileNotFoundError | PermissionError):
                break
        raise failure

    def _address(self, path: str) -> tuple[str, str]:
        """The host, and the path on it."""
        bucket, _, key = path.partition("/")
        region = self._options["region"]
        endpoint = self._endpoint or f"s3.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
        fits_a_certificate = bucket.replace("-", "").isalnum() and bucket == bucket.lower()
        host, slash, below = endpoint.partition("/")
        if self._options.get("force_virtual_addressing") or (fits_a_certificate and not self._endpoint):
            return f"{bucket}.{host}", quote(f"{slash}{below}/{key}")
        return host, quote(f"{slash}{below}/{path}")

    def _send(self, host: str, method: str, target: str, headers: dict[str, str]) -> _S3Response:
        idle = self._idle.setdefault((os.getpid(), host), [])
        # A server closes connections that lie idle, which is not a failed attempt.
        with suppress(IndexError, ConnectionError, ssl.SSLEOFError):
            return self._exchange(idle.pop(), idle, method, target, headers)
        timeout = self._options["connect_timeout"]
        if self._tls:
            connection: Any = http.client.HTTPSConnection(host, timeout=timeout, context=self._tls)
        else:
            connection = http.client.HTTPConnection(host, timeout=timeout)
        return self._exchange(connection, idle, method, target, headers)

    def _exchange(
        self,
        connection: http.client.HTTPConnection,
        idle: list[http.client.HTTPConnection],
        method: str,
        target: str,
        headers: dict[str, str],
    ) -> _S3Response:
        try:
            connection.request(method, target, headers=headers)
            connection.sock.settimeout(self._options["request_timeout"])
            response = connection.getresponse()
            reply = _S3Response(response.status, response.headers, response.read())
        except BaseException:
            connection.close()
            raise
        idle.append(connection)
        return reply


def _bare(etag: str) -> str:
    return etag.removeprefix("W/").strip('"')


def _error_of(reply: _S3Response) -> OSError:
    code = ""
    with suppress(ElementTree.ParseError):  # The rest of the body may quote the key and the signature.
        code = ElementTree.fromstring(reply.body).findtext("{*}Code") or ""
    message = f"HTTP status {reply.status} {code}".strip()
    if reply.status == 404 and code != "NoSuchBucket":
        return FileNotFoundError(message)
    is_refused = 300 <= reply.status < 500 and reply.status not in _PASSING_STATUSES
    return PermissionError(message) if is_refused and code not in _PASSING_CODES else OSError(message)


def _close_all(idle: Mapping[tuple[int, str], list[http.client.HTTPConnection]]) -> None:
    for connections in idle.values():
        for connection in connections:
            connection.close()
