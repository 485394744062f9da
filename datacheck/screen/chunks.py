"""Which column chunks of a row group are worth screening, and where their bytes lie."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.parquet.guards import check_chunks, chunk_range
from datacheck.screen.base import Bytes, Left
from datacheck.screen.extension import native
from datacheck.screen.plan import ColumnPlan, NotScreened, ScreenPlan, without_partner

# In the order of `Codec` in native/host/plan.h.
CODECS = {"UNCOMPRESSED": 0, "SNAPPY": 1, "ZSTD": 2}


# pyarrow cannot hold a longer list array, and the kernels count in 32 bits.
MAX_ENTRIES = 2**31 - 2

# pyarrow expands this writer's v2 pages even where their headers say that they are not compressed.
_EARLY_ARROW = re.compile(r"parquet-cpp(?!-arrow)", re.IGNORECASE)


class Chunk(NamedTuple):
    """Its pages start at `start`, end by `end`, and must hold exactly `entries` levels and `rows` rows."""

    start: int
    end: int
    entries: int
    rows: int
    codec: int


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


def find_chunks(
    layout: ScreenPlan,
    footer: pq.FileMetaData,
    group: int,
    file: Bytes,
    skip: Collection[str],
) -> tuple[dict[str, Chunk], dict[str, str]]:
    """The chunks to screen, and why the other columns are left. Those in `skip` are in neither."""
    chunks, bounds, file_size = {}, shortest_bounds(file, footer), file.size
    left = {name: reason for name, reason in layout.left.items() if name not in skip}
    row_group = footer.row_group(group)
    rows = row_group.num_rows
    early_arrow = bool(_EARLY_ARROW.search(footer.created_by or ""))
    wanted = [column for name, column in layout.columns.items() if name not in skip]
    try:
        if wanted:
            check_chunks(footer, group, [column.leaf for column in wanted], file_size)
    except (pa.ArrowException, OSError):
        return {}, left | {column.name: Left.MALFORMED_FOOTER for column in wanted}
    for column in wanted:
        try:
            if bounds[column.leaf] < (4 if column.kind.endswith("32") else 8):
                raise NotScreened(Left.MALFORMED_FOOTER)
            chunks[column.name] = _locate(column, row_group.column(column.leaf), rows, file_size, early_arrow)
        except NotScreened as reason:
            left[column.name] = str(reason)
    if len(chunks) < len(layout.columns):
        for name in without_partner((layout.columns[name] for name in chunks), chunks):
            del chunks[name]
            left[name] = Left.PARTNER_DECODED
    return chunks, left


def _locate(
    column: ColumnPlan, chunk: pq.ColumnChunkMetaData, rows: int, file_size: int, early_arrow: bool
) -> Chunk:
    codec = CODECS.get(chunk.compression)
    if codec is None:
        raise NotScreened(Left.CODEC.named(chunk.compression))
    if codec and early_arrow:
        raise NotScreened(Left.EARLY_ARROW)
    if not rows:
        raise NotScreened(Left.NO_ROWS)
    (start, length), entries = chunk_range(chunk), chunk.num_values
    end = start + length
    if (
        not (0 <= start < end <= file_size and 0 < rows <= entries)
        or chunk.physical_type != column.physical_type
    ):
        raise NotScreened(Left.MALFORMED_FOOTER)
    if entries > MAX_ENTRIES:
        raise NotScreened(Left.CHUNK_TOO_LARGE)
    return Chunk(start, end, entries, rows, codec)
