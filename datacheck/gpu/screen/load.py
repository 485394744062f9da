"""Where one row group's chunks lie on the device: the tables of native/pages.cuh."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from datacheck.gpu.batch import NUMBERS, OFFSETS_32, UNREAD
from datacheck.gpu.device import Device
from datacheck.gpu.job import LEVEL_BYTES, KernelJob, job_layout
from datacheck.gpu.screen.selection import Nesting, Selection
from datacheck.gpu.transfer import Workspace
from datacheck.records import record
from datacheck.screen.chunks import CODECS, Chunk
from datacheck.screen.plan import ColumnPlan


class ChunkResult(NamedTuple):
    verdict: int
    items: int
    page_count: int
    pages_wanted: int
    bytes_wanted: int


class Room(NamedTuple):
    """What a chunk needs on the device besides its stored bytes, or in their place if it is zstd."""

    pages: int
    expanded_bytes: int


# The start of a `Chunk`, which is as much as the host reads back.
_CHUNK = np.dtype({"names": ChunkResult._fields, "formats": ["u8"] * 5, "itemsize": 256})
_PAGE_BYTES = 128
RECEIPT_BYTES = 20
_OVERREAD_BYTES = 16  # as in native/words.cuh
_LARGEST_GAP = 1 << 14  # between chunks that are read as one


@dataclass
class Extent:
    """Bytes of the file that go to the device as they are, in one piece."""

    start: int
    end: int
    names: list[str]
    place: int = 0


@dataclass
class Placed:
    chunk: Chunk
    room: Room
    start: int  # of its first page in the workspace
    expanded_at: int
    other_words: list[int]  # of its `Chunk`, after `stored_bytes`
    sent_bytes: int = 0  # so the kernels read nothing of a chunk that did not arrive


class Load:
    """The kernels refuse a chunk that needs more than its room, and say how much."""

    def __init__(
        self,
        device: Device,
        selection: Selection,
        chunks: Mapping[str, Chunk],
        rooms: Mapping[str, Room],
    ) -> None:
        self.selection = selection  # Its vocabularies stay on the device for as long as it lives.
        tests, self._allowed = selection.page_tests(device)
        layout = self.layout = job_layout()
        self.chunks_at = layout.reserve(_CHUNK.itemsize * len(chunks))
        self._allowed_at = layout.reserve(8 * len(self._allowed))

        columns = {column.name: column for column in selection.columns}
        first_level = {}
        levels: list[_DeviceLevel] = []
        for name, with_values in selection.row_plan.columns.items():
            first_level[name] = len(levels)
            levels += _levels(columns[name], chunks[name], with_values)
        shape = tuple(level.type for level in levels), tuple(level.has_nulls for level in levels)
        self.checks = selection.row_plan.checks(shape, device.index, device.address_of)
        self.job = KernelJob(layout, self.checks, [level.most_items for level in levels])
        self._levels = [
            (
                layout.reserve(level.data_bytes) if level.data_bytes else 0,
                layout.reserve(level.most_items) if level.has_nulls else 0,
                level.type,
            )
            for level in levels
        ]

        self.extents = _extents(chunks)
        stored_at: dict[str, int] = {}
        for extent in self.extents:
            extent.place = layout.reserve(extent.end - extent.start + _OVERREAD_BYTES)
            stored_at |= {name: extent.place + chunks[name].start - extent.start for name in extent.names}
        self.placed: dict[str, Placed] = {}
        for (name, chunk), test in zip(chunks.items(), tests, strict=True):
            room = rooms[name]
            expanded_at = layout.reserve(room.expanded_bytes + _OVERREAD_BYTES)
            pages_at = layout.reserve(_PAGE_BYTES * room.pages)
            levels_at = self.job.levels_at + LEVEL_BYTES * first_level[name] if name in first_level else 0
            words = [chunk.entries, chunk.rows, chunk.codec, expanded_at, room.expanded_bytes]
            words += pages_at, room.pages, levels_at, self._allowed_at, *test
            self.placed[name] = Placed(chunk, room, stored_at.get(name, expanded_at), expanded_at, words)

    def results(self, work: Workspace) -> list[ChunkResult]:
        """As last fetched."""
        return list(
            map(
                ChunkResult._make, np.frombuffer(work.host, _CHUNK, len(self.placed), self.chunks_at).tolist()
            )
        )

    def write(self, work: Workspace) -> list[int]:
        """Put the tables in the workspace's mirror, and return the job's levels, empty as yet."""
        no_result = [0] * len(ChunkResult._fields)
        words = [
            [*no_result, each.start, each.sent_bytes, *each.other_words] for each in self.placed.values()
        ]
        work.put(self.chunks_at, np.array(words, np.uint64).ravel())
        work.put(self._allowed_at, np.array(self._allowed, np.uint64))
        return [
            word
            for data, valid, type in self._levels
            for word in (data and work.address + data, valid and work.address + valid, 0, type)
        ]


def likely_room(chunk: Chunk, metadata: pq.ColumnChunkMetaData) -> Room:
    """Most writers put a thousand entries or more in a page, and state the right expanded size."""
    # The footer's word alone must not decide how much is allocated.
    stored = chunk.end - chunk.start
    stated = max(0, min(metadata.total_uncompressed_size, 32 * stored + (1 << 20)))
    pages = 16 + min(chunk.entries // 512, stored // 16)
    # A zstd page comes with a receipt. A snappy page is padded to whole words, and then for reading past it.
    beside_a_page = max(RECEIPT_BYTES, 3 + _OVERREAD_BYTES)
    return Room(pages, stated + beside_a_page * pages if chunk.codec else 0)


@record
class _DeviceLevel:
    type: int
    most_items: int
    data_bytes: int
    has_nulls: bool


def _levels(column: ColumnPlan, chunk: Chunk, with_values: bool) -> list[_DeviceLevel]:
    """A chunk with a null that is not accepted is never laid out, so only accepted ones need marking."""
    nesting = Nesting.of(column)
    null_rows = nesting.optional_rows and nesting.accepts_null_rows
    null_elements = nesting.optional_elements and nesting.accepts_null_elements
    dtype, nulls = np.dtype(column.leaf.kind), null_elements if nesting.is_list else null_rows
    if with_values:
        leaves = _DeviceLevel(NUMBERS.index(dtype), chunk.entries, dtype.itemsize * chunk.entries, nulls)
    else:
        leaves = _DeviceLevel(UNREAD, chunk.entries, 0, False)
    return (
        [_DeviceLevel(OFFSETS_32, chunk.rows, 4 * chunk.rows + 4, null_rows), leaves]
        if nesting.is_list
        else [leaves]
    )


def _extents(chunks: Mapping[str, Chunk]) -> list[Extent]:
    extents: list[Extent] = []
    can_join = False
    for name, chunk in chunks.items():
        if chunk.codec == CODECS["ZSTD"]:
            can_join = False
        elif can_join and 0 <= chunk.start - extents[-1].end <= _LARGEST_GAP:
            extents[-1].end = chunk.end
            extents[-1].names.append(name)
        else:
            extents.append(Extent(chunk.start, chunk.end, [name]))
            can_join = True
    return extents
