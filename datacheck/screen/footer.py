"""A fault of a footer that makes pyarrow refuse a chunk whose pages are sound."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import pyarrow.parquet as pq

from datacheck.screen.base import Bytes
from datacheck.screen.extension import native

_last = threading.local()  # the footer that this thread walked last, and what it found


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
