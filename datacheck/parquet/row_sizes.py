"""How much memory each row of a row group takes once it is decoded.

The footer gives only averages of encoded bytes. A string in a dictionary is stored once and may be decoded a
million times, and a few rows may hold nearly all of a column's elements. Where that could matter, the pages
are asked.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.columns.column import Array, Indices
from datacheck.parquet.extension import native
from datacheck.parquet.pages import Page, pages_of
from datacheck.storage import Source

_ENTRY_BYTES = 8  # a number, or the offset of a text
_BLOCK = 1024  # entries of a list column, whose rows are counted together
_DICTIONARY_ENCODINGS, _DELTA_BYTE_ARRAY = (2, 8), 7
_REPETITIONS, _VALUES = 0, 2  # of a data page's three sections
_CODECS = {"LZ4": "lz4_raw"}


class LeafChunk(NamedTuple):
    column: pq.ColumnSchema
    chunk: pq.ColumnChunkMetaData

    @property
    def usual_bytes(self) -> int:
        """What it decodes to, unless it has long texts that repeat."""
        width = max(_ENTRY_BYTES, self.column.length)
        return int(max(self.chunk.total_uncompressed_size, width * self.chunk.num_values))

    @property
    def most_uneven_bytes(self) -> int:
        """The most that may lie in a few of its rows."""
        if self.chunk.physical_type == "BYTE_ARRAY":
            return int(self.chunk.num_values * self.chunk.total_uncompressed_size)
        return self.usual_bytes if self.column.max_repetition_level else 0


class _Curve(NamedTuple):
    """At some places in a chunk: the rows that have started before, and the decoded bytes before."""

    rows: Indices
    bytes: Array

    def before(self, rows: Indices) -> Array:
        block = np.minimum(np.searchsorted(self.rows, rows, "right"), len(self.rows) - 1) - 1
        share = (rows - self.rows[block]) / np.maximum(self.rows[block + 1] - self.rows[block], 1)
        within = self.bytes[block] + share * (self.bytes[block + 1] - self.bytes[block])
        return np.where(rows < self.rows[-1], within, self.bytes[-1])


class RowSizes:
    """An estimate for some leaves of a row group. Damage only makes it worse, and is pyarrow's to report."""

    def __init__(self, source: Source, leaves: Sequence[LeafChunk], rows: int, harmless_bytes: int) -> None:
        """The pages are not asked if no run of rows can exceed its average by `harmless_bytes`."""
        self._curves: list[_Curve] = []
        self._even_bytes = 0.0  # a row's share of the other leaves
        is_risky = native is not None and sum(leaf.most_uneven_bytes for leaf in leaves) > harmless_bytes
        for leaf in leaves:
            if is_risky and leaf.most_uneven_bytes and (curve := _curve_of(source, leaf, rows)):
                self._curves.append(curve)
            else:
                self._even_bytes += leaf.usual_bytes / max(rows, 1)

    def between(self, first: Indices, end: Indices) -> Array:
        """The bytes of each run of rows."""
        even = (end - first) * self._even_bytes
        return sum((curve.before(end) - curve.before(first) for curve in self._curves), even)

    def of(self, rows: Indices) -> Array:
        return self.between(rows, rows + 1)


def runs_within(sizes: Array, most_bytes: int) -> list[int]:
    """Divide things of these sizes into runs, and count each. A run exceeds the limit only by its last."""
    run_of = (np.cumsum(sizes) - sizes) // most_bytes
    counts: list[int] = np.diff(np.flatnonzero(np.diff(run_of, prepend=-1, append=-1))).tolist()
    return counts


def _curve_of(source: Source, leaf: LeafChunk, rows: int) -> _Curve | None:
    starts, sizes, longest_entry, entries = [np.zeros(1, np.int64)], [np.zeros(1)], 0, 0
    has_texts = leaf.chunk.physical_type == "BYTE_ARRAY"
    try:
        for page in pages_of(source, leaf.chunk):
            if page.dictionary_entries and has_texts:
                longest_entry = native.longest_text(_expanded(source, leaf, page))
            if (entries := entries + page.entries) > leaf.chunk.num_values:
                return None
            if not page.entries:
                continue
            entry_bytes = max(_ENTRY_BYTES, leaf.column.length, page.expanded / page.entries)
            if page.encoding in _DICTIONARY_ENCODINGS:
                entry_bytes += longest_entry
            elif page.encoding == _DELTA_BYTE_ARRAY:
                entry_bytes += native.longest_prefix(_section(source, leaf, page, _VALUES))
            page_starts, page_entries = _blocks_of(source, leaf, page)
            starts.append(page_starts)
            sizes.append(page_entries * float(entry_bytes))
    except (pa.ArrowException, OSError, ValueError):
        return None
    curve = _Curve(np.cumsum(np.concatenate(starts)), np.cumsum(np.concatenate(sizes)))
    return curve if curve.rows[-1] == rows > 0 else None


def _blocks_of(source: Source, leaf: LeafChunk, page: Page) -> tuple[Array, Array]:
    """The rows that start in each block of a page, and each block's entries."""
    if not (width := leaf.column.max_repetition_level.bit_length()):
        return np.array([page.entries]), np.array([page.entries])
    entries = np.diff(np.arange(0, page.entries, _BLOCK), append=page.entries)
    starts = np.zeros(len(entries), np.uint32)
    if not native.count_row_starts(
        _section(source, leaf, page, _REPETITIONS), width, page.entries, _BLOCK, starts
    ):
        raise ValueError("malformed repetition levels")
    return starts, entries


def _section(source: Source, leaf: LeafChunk, page: Page, section: int) -> Array:
    if page.level_bytes:
        if section == _VALUES:
            return _expanded(source, leaf, page)
        return _stored(source, page.start, min(page.level_bytes[0], page.stored))
    if section == _REPETITIONS and not page.is_compressed:  # no need to read the values
        return _stored(source, page.start + 4, min(_length_at(source.read(page.start, 4)), page.stored))
    body = _expanded(source, leaf, page)
    if section == _REPETITIONS:
        return body[4 : 4 + _length_at(body)]
    for _ in filter(None, (leaf.column.max_repetition_level, leaf.column.max_definition_level)):
        body = body[4 + _length_at(body) :]
    return body


def _expanded(source: Source, leaf: LeafChunk, page: Page) -> Array:
    """A page's body, without a v2 page's levels."""
    levels = sum(page.level_bytes or ())
    stored = _stored(source, page.start + levels, page.stored - levels)
    if not page.is_compressed:
        return stored
    codec = pa.Codec(_CODECS.get(leaf.chunk.compression, leaf.chunk.compression))
    return np.frombuffer(codec.decompress(stored, max(page.expanded - levels, 0)), np.uint8)


def _stored(source: Source, start: int, length: int) -> Array:
    content = np.empty(max(min(length, source.size - start), 0), np.uint8)
    return content[: source.read_into(start, content.data)]


def _length_at(content: bytes | Array) -> int:
    return int.from_bytes(bytes(content[:4]), "little")
