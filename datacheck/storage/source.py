"""A file open for reading at any offset, by the page screen and by pyarrow."""

from __future__ import annotations

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import pyarrow as pa

from datacheck.storage.location import Location
from datacheck.storage.trouble import storage_errors

Range = tuple[int, int]  # offset, length

GONE = "it is gone, or is a broken link"


class Source(ABC):
    """Safe to read from several threads. A failure of the store is raised as an error of ours."""

    location: Location
    size: int
    stamp: str  # changes whenever the file does

    @abstractmethod
    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill the buffer from this offset. The count returned is short only at the end of the file."""

    @abstractmethod
    def for_pyarrow(self) -> pa.NativeFile: ...

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def fetching(self, ranges: Callable[[], Sequence[Range]]) -> Iterator[Source]:
        """The same file, for a caller that is about to read these ranges. A local file needs no notice."""
        yield self

    def read(self, offset: int, length: int) -> bytes:
        buffer = memoryview(bytearray(length))
        return bytes(buffer[: self.read_into(offset, buffer)])

    def has_changed(self) -> bool:
        return stamp_of(self.location) != self.stamp

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_source(location: Location) -> Source:
    """Raises FileNotFoundError for a file that is gone, which is a fact about the data."""
    with storage_errors("open", location), suppress(FileNotFoundError):
        if location.is_local:
            return _LocalSource(location)
        from datacheck.storage.remote import RemoteFile

        return RemoteFile(location)
    raise FileNotFoundError(GONE)


def stamp_of(location: Location) -> str | None:
    try:
        with open_source(location) as source:
            return source.stamp
    except FileNotFoundError:
        return None


class _LocalSource(Source):
    """Read with pread: a memory map would kill the process if the file were cut short meanwhile."""

    def __init__(self, location: Location) -> None:
        if not stat.S_ISREG(os.stat(location.path).st_mode):  # noqa: PTH116 - opening a pipe would hang
            raise FileNotFoundError
        self.location = location
        self._file = pa.OSFile(location.path)
        self._descriptor = self._file.fileno()
        status = os.fstat(self._descriptor)
        self.size = self._file.size()
        self.stamp = f"{self.size}-{status.st_mtime_ns}-{status.st_ctime_ns}"

    def read_into(self, offset: int, buffer: memoryview) -> int:
        filled = 0
        try:
            while filled < len(buffer) and (
                count := os.preadv(self._descriptor, [buffer[filled:]], offset + filled)
            ):
                filled += count
        except OSError:
            with storage_errors("read", self.location):
                raise
        return filled

    def for_pyarrow(self) -> pa.NativeFile:
        return self._file

    def close(self) -> None:
        self._file.close()
