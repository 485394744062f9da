"""A file on a store where each request is slow: its footer is kept, and its columns are fetched ahead."""

from __future__ import annotations

import hashlib
import io
import threading
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from datacheck.errors import RetryableError, UsageError
from datacheck.limits import MIB
from datacheck.storage import blocks
from datacheck.storage.fsspec_handler import FsspecHandler
from datacheck.storage.source import Address, Range, Source
from datacheck.storage.trouble import storage_errors

if TYPE_CHECKING:
    from datacheck.storage.s3 import S3Client

SMALL_FILE_BYTES = 2 * MIB  # fetching this much takes about as long as one more request would
_REQUESTS_AT_ONCE = 8  # for one row group
_LONGEST_KEPT_FOOTER = 64 * MIB


class _Remote(Source):
    @property
    @abstractmethod
    def file(self) -> RemoteFile: ...

    @abstractmethod
    def piece(self, offset: int, end: int) -> memoryview:
        """At least one byte from this offset, and none past `end`."""

    @abstractmethod
    def covers(self, start: int, end: int) -> bool:
        """Whether these bytes are fetched or on their way."""

    def read_into(self, offset: int, buffer: memoryview) -> int:
        at, end = offset, min(offset + len(buffer), self.size)
        while at < end:
            piece = self.piece(at, end)
            buffer[at - offset : at - offset + len(piece)] = piece
            at += len(piece)
        return at - offset

    def has_changed(self) -> bool:
        return self.file.has_changed()

    def for_pyarrow(self) -> pa.NativeFile:
        return pa.PythonFile(_Cursor(self), mode="r")

    @contextmanager
    def fetching(self, ranges: Callable[[], Sequence[Range]]) -> Iterator[Source]:
        # The ranges come from a footer, which may be damaged.
        spans = [(max(start, 0), min(start + length, self.file.tail_start)) for start, length in ranges()]
        if lacking := [(start, end) for start, end in spans if start < end and not self.covers(start, end)]:
            with _Fetched(self, lacking) as fetched:
                yield fetched
        else:
            yield self


class RemoteFile(_Remote):
    """Opening it is one request and its footer is one more, or two if the footer is unusually long."""

    def __init__(self, location: Address, listed_size: int | None = None) -> None:
        """With the size from a listing, its end is fetched at once, and a small file whole."""
        self.location = location
        self._read_at: Callable[[int, int], bytes] | None = None
        self._tail: memoryview | None = None
        self._lock = threading.Lock()
        self._open(listed_size)
        if listed_size is not None and self.size:
            self.piece(self.size - 1, self.size)

    def _open(self, listed_size: int | None) -> None:
        location = self.location
        if isinstance(handler := getattr(location.filesystem, "handler", None), FsspecHandler):
            size, version = handler.size_and_version(location.path)
            if size is None:
                raise UsageError(f"Cannot open {location}: its server does not tell its size.")
            self.size = size
            self._read_at = partial(handler.read_range, location.path)
        else:
            file = location.filesystem.open_input_file(location.path)
            self.size, self._read_at = file.size(), file.read_at
            version = file.metadata().get("ETag") or location.filesystem.get_file_info(location.path).mtime_ns
        self.stamp = f"{self.size}-{version!r}"
        self.tail_start = max(0, self.size - _tail_bytes(self.size, listed_size))

    def has_changed(self) -> bool:
        with storage_errors("look up", self.location), suppress(FileNotFoundError):
            return RemoteFile(self.location).stamp != self.stamp
        return True

    @property
    def file(self) -> RemoteFile:
        return self

    def request(self, start: int, end: int) -> memoryview:
        with storage_errors("read", self.location):
            assert self._read_at is not None, "it is closed"
            content = b""
            with suppress(FileNotFoundError):
                content = self._read_at(end - start, start)
        if len(content) == self.size > end - start:
            raise UsageError(f"Cannot read {self.location}: its server does not serve ranges of a file.")
        if len(content) != end - start:
            raise RetryableError(
                f"Cannot read {self.location}: got {len(content):,} bytes instead of {end - start:,}."
            )
        return memoryview(content)

    def piece(self, offset: int, end: int) -> memoryview:
        if offset < self.tail_start:
            return self.request(offset, min(end, self.tail_start))
        with self._lock:
            if self._tail is None:
                self._tail = self._with_footer(self.request(self.tail_start, self.size))
            return self._tail[offset - self.tail_start : end - self.tail_start]

    def _with_footer(self, tail: memoryview) -> memoryview:
        footer = int.from_bytes(tail[-8:-4], "little") + 8
        if bytes(tail[-4:]) == b"PAR1" and len(tail) < footer <= min(self.size, _LONGEST_KEPT_FOOTER):
            tail = memoryview(b"".join([self.request(self.size - footer, self.tail_start), tail]))
            self.tail_start = self.size - footer
        return tail

    def covers(self, start: int, end: int) -> bool:
        return start >= self.tail_start

    def close(self) -> None:
        # Dropped and not closed, as an abandoned request may still be using the file.
        self._read_at = self._tail = None


class S3File(RemoteFile):
    """One request opens it and brings its end. Each reply names its version, so closing it is free."""

    def __init__(self, location: Address, client: S3Client, listed_size: int | None = None) -> None:
        self._client, self._is_mixed = client, False
        super().__init__(location, listed_size)

    def _open(self, listed_size: int | None) -> None:
        wanted = _tail_bytes(listed_size or 0, listed_size)
        tail, self.size, self._etag = self._client.read(self.location.path, -wanted)
        if len(tail) < min(wanted, self.size):
            raise OSError(f"got {len(tail):,} bytes instead of {min(wanted, self.size):,}.")
        self.stamp = f"{self.size}-{self._etag}"
        self.tail_start, self._read_at = self.size - len(tail), self._read_and_compare
        self._tail = self._with_footer(memoryview(tail))

    def _read_and_compare(self, length: int, offset: int) -> bytes:
        content, _, etag = self._client.read(self.location.path, offset, offset + length)
        if etag != self._etag:
            self._is_mixed = True
        return content

    def has_changed(self) -> bool:
        return self._is_mixed

    def is_listed_as(self, version: tuple[int | None, ...]) -> bool:
        return not version or version[0] == etag_number(self._etag)


def etag_number(etag: str) -> int:
    """For a version, which is made of numbers."""
    return int.from_bytes(hashlib.sha256(etag.encode()).digest()[:16])


def _tail_bytes(size: int, listed_size: int | None) -> int:
    """How much of a file's end to fetch in one request."""
    if listed_size and size <= SMALL_FILE_BYTES:
        return max(size, 1)
    return min(max(size // 256, MIB // 16), MIB)


class _Fetched(_Remote):
    """Serves its own spans from blocks that are fetched ahead, and all else from the source behind it."""

    def __init__(self, behind: _Remote, spans: list[blocks.Span]) -> None:
        self._behind = behind
        self.location, self.size, self.stamp = behind.location, behind.size, behind.stamp
        self._blocks, self._fits = blocks.plan_blocks(spans)
        self._starts = [block.start for block in self._blocks]
        self._pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "datacheck-fetch")
        self._lock = threading.Lock()
        self._held: dict[range, dict[int, Future[memoryview]]] = {}  # by series, then by block
        for index, block in enumerate(self._blocks):
            if self._fits or index == block.series.start:
                self._held.setdefault(block.series, {})[index] = self._fetch(index)

    @property
    def file(self) -> RemoteFile:
        return self._behind.file

    def _fetch(self, index: int) -> Future[memoryview]:
        return self._pool.submit(self.file.request, *self._blocks[index][:2])

    def _block_at(self, offset: int) -> int | None:
        index = bisect_right(self._starts, offset) - 1
        return index if index >= 0 and offset < self._blocks[index].end else None

    def piece(self, offset: int, end: int) -> memoryview:
        if (index := self._block_at(offset)) is None:
            following = bisect_right(self._starts, offset)
            return self._behind.piece(offset, min([end, *self._starts[following : following + 1]]))
        start, _, series = self._blocks[index]
        with self._lock:
            held = self._held[series]
            if not self._fits:
                window = range(index - blocks.BEHIND, min(index + blocks.AHEAD + 1, series.stop))
                for passed in [each for each in held if each not in window]:
                    del held[passed]
                held |= {each: self._fetch(each) for each in range(index, window.stop) if each not in held}
            block = held[index]
        return block.result()[offset - start : end - start]

    def covers(self, start: int, end: int) -> bool:
        index = self._block_at(start)
        if index is not None and end <= self._blocks[self._blocks[index].series[-1]].end:
            return True
        return self._behind.covers(start, end)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._held.clear()


class _Cursor(io.RawIOBase):
    """pyarrow raises OSError for a dead store and for a corrupt page alike, but lets our errors through."""

    def __init__(self, source: _Remote) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._source.size if size < 0 else min(self._position + size, self._source.size)
        pieces = []
        while self._position < end:
            pieces.append(self._source.piece(self._position, end))
            self._position += len(pieces[-1])
        return b"".join(pieces)
