"""A file open for reading at any offset, by the page screen and by pyarrow."""

from __future__ import annotations

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Self

import pyarrow as pa

from datacheck.storage.trouble import storage_errors

Range = tuple[int, int]  # offset, length


class Address(Protocol):
    """What a source needs of a `Location`."""

    @property
    def path(self) -> str: ...

    @property
    def filesystem(self) -> Any: ...


class Source(ABC):
    """Safe to read from several threads. A failure of the store is raised as an error of ours."""

    location: Address
    size: int
    stamp: str  # changes whenever the file does
    descriptor: int | None = None  # of a local file, so that an extension can read it without the GIL

    @abstractmethod
    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill the buffer from this offset. The count returned is short only at the end of the file."""

    @abstractmethod
    def for_pyarrow(self) -> pa.NativeFile: ...

    @abstractmethod
    def has_changed(self) -> bool:
        """False only if all that was read is of one version of the file."""

    def is_listed_as(self, version: tuple[int | None, ...]) -> bool:
        """False if it is known to be another version than this one from a listing."""
        return True

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def fetching(self, ranges: Callable[[], Sequence[Range]]) -> Iterator[Source]:
        """The same file, for a caller that is about to read these ranges. A local file needs no notice."""
        yield self

    def read(self, offset: int, length: int) -> bytes:
        buffer = memoryview(bytearray(length))
        return bytes(buffer[: self.read_into(offset, buffer)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LocalSource(Source):
    """Read with pread: a memory map would kill the process if the file were cut short meanwhile."""

    def __init__(self, location: Address) -> None:
        status = os.stat(location.path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would hang
            raise FileNotFoundError
        self.location = location
        self._file = pa.OSFile(location.path)
        self.descriptor: int = self._file.fileno()
        self.size, self.stamp = status.st_size, _stamp(status)

    def has_changed(self) -> bool:
        try:
            return _stamp(os.stat(self.location.path)) != self.stamp  # noqa: PTH116
        except FileNotFoundError:
            return True
        except OSError:
            with storage_errors("look up", self.location):
                raise

    def read_into(self, offset: int, buffer: memoryview) -> int:
        filled = 0
        try:
            while filled < len(buffer) and (
                count := os.preadv(self.descriptor, [buffer[filled:]], offset + filled)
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


def _stamp(status: os.stat_result) -> str:
    return local_stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def local_stamp(size: int, modified: int | None, changed: int | None) -> str:
    return f"{size}-{modified}-{changed}"
