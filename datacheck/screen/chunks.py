"""Which column chunks of a row group are worth screening, and where their bytes lie."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.parquet.guards import check_chunks, chunk_range
from datacheck.screen.base import Bytes, Left, NotScreened
from datacheck.screen.extension import native
from datacheck.screen.leaves import Leaf
from datacheck.screen.plan import ScreenPlan, without_partner

# In the order of `Codec` in native/host/plan.h.
CODECS = {"UNCOMPRESSED": 0, "SNAPPY": 1, "ZSTD": 2, "GZIP": 3, "LZ4": 4}  # pyarrow calls LZ4_RAW "LZ4"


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


class WalkedFooter(NamedTuple):
    """What pyarrow does not tell of a footer."""

    # For each leaf, the bytes in its shortest minimum or maximum. pyarrow refuses a chunk where that is
    # shorter than its type, and `statistics` would abort on it.
    shortest_bounds: Sequence[int]
    schema: bytes  # these two as Thrift
    key_values: bytes


_last = threading.local()  # the footer that this thread walked last, and what it found


def walk_footer(file: Bytes, footer: pq.FileMetaData) -> WalkedFooter | None:
    """None if it is not laid out as writers do."""
    if getattr(_last, "footer", None) is not footer:
        size = footer.serialized_size
        tail = bytearray(size + 8)
        file.read_into(max(0, file.size - len(tail)), memoryview(tail))
        is_footer = int.from_bytes(tail[size : size + 4], "little") == size
        found = native.walk_footer(tail, footer.num_columns) if is_footer else None
        _last.walked, _last.footer = found and WalkedFooter(*found), footer
    walked: WalkedFooter | None = _last.walked
    return walked


def find_chunks(
    layout: ScreenPlan,
    footer: pq.FileMetaData,
    group: int,
    file: Bytes,
    skip: Collection[str],
    codecs: Collection[str] = CODECS.keys(),
) -> tuple[dict[str, Chunk], dict[str, str]]:
    """The chunks to screen, and why the other columns are left. Those in `skip` are in neither."""
    chunks, walked, file_size = {}, walk_footer(file, footer), file.size
    left = {name: reason for name, reason in layout.left.items() if name not in skip}
    row_group = footer.row_group(group)
    rows = row_group.num_rows
    early_arrow = may_be_early_arrow(footer)
    wanted = [column for name, column in layout.columns.items() if name not in skip]
    try:
        if wanted:
            check_chunks(footer, group, [column.leaf.index for column in wanted], file_size)
    except (pa.ArrowException, OSError):
        return {}, left | {column.name: Left.MALFORMED_FOOTER for column in wanted}
    for column in wanted:
        leaf = column.leaf
        try:
            if walked is None or walked.shortest_bounds[leaf.index] < leaf.width:
                raise NotScreened(Left.MALFORMED_FOOTER)
            chunk = row_group.column(leaf.index)
            if (codec := chunk.compression) not in codecs:
                raise NotScreened(Left.CODEC.named(codec))
            chunks[column.name] = _locate(leaf, chunk, CODECS[codec], rows, file_size, early_arrow)
        except NotScreened as reason:
            left[column.name] = str(reason)
    if len(chunks) < len(layout.columns):
        for name in without_partner((layout.columns[name] for name in chunks), chunks):
            del chunks[name]
            left[name] = Left.PARTNER_DECODED
    return chunks, left


def may_be_early_arrow(footer: pq.FileMetaData) -> bool:
    try:
        return bool(_EARLY_ARROW.search(footer.created_by or ""))
    except UnicodeDecodeError:  # the writer's name is damaged
        return True


def _locate(
    leaf: Leaf, chunk: pq.ColumnChunkMetaData, codec: int, rows: int, file_size: int, early_arrow: bool
) -> Chunk:
    if codec and early_arrow:
        raise NotScreened(Left.EARLY_ARROW)
    if not rows:
        raise NotScreened(Left.NO_ROWS)
    (start, length), entries = chunk_range(chunk), chunk.num_values
    end = start + length
    if (
        not (0 <= start < end <= file_size and 0 < rows <= entries)
        or chunk.physical_type != leaf.physical_type
    ):
        raise NotScreened(Left.MALFORMED_FOOTER)
    if entries > MAX_ENTRIES:
        raise NotScreened(Left.CHUNK_TOO_LARGE)
    return Chunk(start, end, entries, rows, codec)
