"""Faults of a footer that make pyarrow refuse a chunk whose pages are sound."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.screen.base import Bytes
from datacheck.screen.extension import native

_last = threading.local()  # the footer that this thread walked last, and what it found


def check_chunks(footer: pq.FileMetaData, group: int, leaves: Sequence[int], file_size: int) -> None:
    """Raise pyarrow's error, if it would refuse to start reading these column chunks.

    Call this before `RowGroupMetaData.column`, which aborts the process on such a chunk: a damaged one, or an
    encrypted one. A reader reports the same faults properly, and meets all of them before its first read.
    So it is given a file of the right size that has no bytes, and is closed before anything can read it.
    """
    reader = pq.ParquetReader()
    with pa.BufferReader(pa.foreign_buffer(0, file_size)) as nothing:
        reader.open(nothing, metadata=footer, buffer_size=64, pre_buffer=False)
    with suppress(pa.ArrowInvalid):  # the first read; faults of the footer are OSErrors
        next(reader.iter_batches(1, [group], leaves, False), None)


def shortest_bounds(file: Bytes, footer: pq.FileMetaData) -> Sequence[int]:
    """For each leaf, the bytes in its shortest minimum or maximum, up to 8. All 0 if that cannot be told.

    pyarrow refuses a chunk with a bound shorter than its type, and `statistics` would abort on it.
    """
    if getattr(_last, "footer", None) is not footer:
        size, leaves = footer.serialized_size, footer.num_columns
        tail = bytearray(size + 8)
        file.read_into(max(0, file.size - len(tail)), memoryview(tail))
        is_footer = int.from_bytes(tail[size : size + 4], "little") == size
        _last.bounds = (is_footer and native.shortest_bounds(tail, leaves)) or [0] * leaves
        _last.footer = footer
    bounds: Sequence[int] = _last.bounds
    return bounds
