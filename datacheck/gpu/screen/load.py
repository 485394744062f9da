"""Where one row group's chunks lie on the device."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow.parquet as pq

from datacheck.gpu.device import Device
from datacheck.gpu.screen.look import Look, Placed, Room
from datacheck.gpu.screen.selection import Selection
from datacheck.gpu.transfer import MemoryMap
from datacheck.screen.chunks import CODECS, Chunk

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


class Load:
    """A first look tests the pages. If it suspects a chunk, a second look at the same bytes names the rows.

    The looks take turns at the start of the workspace, and the chunks lie after that.
    The kernels refuse a chunk that needs more than its room, and say how much.
    """

    def __init__(
        self,
        device: Device,
        select: Callable[[tuple[str, ...], bool], Selection],
        chunks: Mapping[str, Chunk],
        rooms: Mapping[str, Room],
        *,
        narrows: bool,
    ) -> None:
        """`select` takes names and `names_rows`. Without `narrows`, no room is kept for a second look."""
        self.narrows = narrows
        self._device, self._select, self._chunks = device, select, chunks
        self.first_look = Look(device, select(tuple(chunks), False), chunks)
        # Asking for more memory while holding some could deadlock, so there is room to suspect every chunk.
        looks = [self.first_look, self.second_look(tuple(chunks))] if narrows else [self.first_look]
        self.mirrored = max(look.job.least_mirrored for look in looks)
        layout = self.layout = MemoryMap()
        layout.reserve(max(look.layout.size for look in looks))

        self.extents = _extents(chunks)
        stored_at: dict[str, int] = {}
        for extent in self.extents:
            extent.place = layout.reserve(extent.end - extent.start + _OVERREAD_BYTES)
            stored_at |= {name: extent.place + chunks[name].start - extent.start for name in extent.names}
        self.placed: dict[str, Placed] = {}
        for name, chunk in chunks.items():
            room = rooms[name]
            expanded_at = layout.reserve(room.expanded_bytes + _OVERREAD_BYTES)
            pages_at = layout.reserve(_PAGE_BYTES * room.pages)
            self.placed[name] = Placed(chunk, room, stored_at.get(name, expanded_at), expanded_at, pages_at)

    def second_look(self, names: tuple[str, ...]) -> Look:
        return Look(self._device, self._select(names, True), self._chunks)


def likely_room(chunk: Chunk, metadata: pq.ColumnChunkMetaData) -> Room:
    """Most writers put a thousand entries or more in a page, and state the right expanded size."""
    # The footer's word alone must not decide how much is allocated.
    stored = chunk.end - chunk.start
    stated = max(0, min(metadata.total_uncompressed_size, 32 * stored + (1 << 20)))
    pages = 16 + min(chunk.entries // 512, stored // 16)
    # A zstd page comes with a receipt. A snappy page is padded to whole words, and then for reading past it.
    beside_a_page = max(RECEIPT_BYTES, 3 + _OVERREAD_BYTES)
    return Room(pages, stated + beside_a_page * pages if chunk.codec else 0)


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
