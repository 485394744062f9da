"""What pyarrow's file system cannot do on a local disk: list versions, copy in the kernel, and sync."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    """A file in a listing."""

    size: int
    version: tuple[int | None, ...]  # changes when the file does


def local_entry(status: os.stat_result) -> Entry:
    return Entry(status.st_size, (status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def walk(
    folder: str, enter: Callable[[str], bool], prefix: str = "", above: frozenset[str] = frozenset()
) -> Iterator[tuple[str, Entry]]:
    """Unlike pyarrow's listing, this keeps broken links: a part that is gone must not go unnoticed."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield prefix + entry.name, local_entry(entry.stat()) if entry.is_file() else Entry(0, ())
            elif enter(entry.name):
                yield from walk(entry.path, enter, f"{prefix}{entry.name}/", above | {real})


def copy_in_kernel(source: str, target: str) -> bool:
    """`copy_file_range` reflinks, or copies on an NFS server, where it can. False if it does not apply."""
    with Path(source).open("rb") as reader, Path(target).open("wb") as writer:
        try:
            while os.copy_file_range(reader.fileno(), writer.fileno(), 1 << 30):
                pass
        except (AttributeError, OSError):
            return False
    return True


def start_sync(path: str) -> None:
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), Path(path).open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
