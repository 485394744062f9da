"""The host expands zstd, and sends each page once: a `Receipt` (native/pages.cuh), its header and its body.

The device reads every header for itself, and refuses a page whose receipt says anything else. So this module
judges nothing. At a page that it cannot read or expand it just stops, and the chunk proves too short.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from datacheck.gpu.screen.load import RECEIPT_BYTES
from datacheck.gpu.screen.look import Placed, Room
from datacheck.gpu.transfer import Ring
from datacheck.parquet.thrift import Struct, read_struct
from datacheck.screen.base import Bytes
from datacheck.screen.chunks import Chunk

_RECEIPT = struct.Struct("<5I")
_MOST_HEADER_BYTES, _MOST_PAGE_BYTES = 1 << 10, 1 << 28  # as in native/page_header.h
_READ_BYTES = 1 << 20

# Field numbers of Parquet's PageHeader, and of the header in it for each kind of data page.
_EXPANDED, _STORED, _CRC, _DATA_V1, _DATA_V2 = 2, 3, 4, 5, 8
_ENTRIES, _DEFINITION_BYTES, _REPETITION_BYTES, _IS_COMPRESSED = 1, 5, 6, 7


class _StoredPage(NamedTuple):
    header: memoryview
    body: memoryview  # short if the chunk or the file ends first, and empty if the page is too large
    stored_bytes: int
    expanded_bytes: int
    raw_bytes: int  # the start of the body that is not compressed
    has_crc: bool

    @property
    def is_whole(self) -> bool:
        return (
            self.raw_bytes <= min(self.expanded_bytes, len(self.body)) and len(self.body) == self.stored_bytes
        )


def send_expanded(placed: Placed, file: Bytes, ring: Ring) -> Room | None:
    """Sets `placed.sent_bytes`, or returns the room that the chunk needs if it has too little."""
    # The very codec that would decode the pages, so that both refuse the same streams.
    codec = pa.Codec("zstd")
    pages = size = 0
    fits = True
    for page in _stored_pages(file, placed.chunk):
        start = placed.start + size
        pages += 1
        size += RECEIPT_BYTES + len(page.header) + page.expanded_bytes * page.is_whole
        if not (fits := pages <= placed.room.pages and size <= placed.room.expanded_bytes):
            continue
        crc = zlib.crc32(page.body) if page.has_crc else 0
        receipt = _RECEIPT.pack(len(page.header), page.stored_bytes, page.expanded_bytes, page.raw_bytes, crc)
        body = _expanded(page, codec) if page.is_whole else None
        for piece in memoryview(receipt + page.header), *(body or ()):
            _send(ring, start, piece)
            start += len(piece)
        if body is None:
            size = start - placed.start
            break
    if not fits:
        return Room(pages, size)
    placed.sent_bytes = size
    return None


def _expanded(page: _StoredPage, codec: pa.Codec) -> tuple[memoryview, ...] | None:
    """The pieces of the body, or None unless they have the size that the header claims."""
    raw, packed = page.body[: page.raw_bytes], page.body[page.raw_bytes :]
    try:
        rest = (
            memoryview(codec.decompress(packed, page.expanded_bytes - len(raw))).cast("B")
            if packed
            else packed
        )
    except (pa.ArrowException, OSError):
        return None
    return (raw, rest) if len(raw) + len(rest) == page.expanded_bytes else None


def _stored_pages(file: Bytes, chunk: Chunk) -> Iterator[_StoredPage]:
    window, at, entries = _Window(file, chunk.end), chunk.start, 0
    while entries < chunk.entries:
        start = window.read(at, _MOST_HEADER_BYTES)
        try:
            fields, header_bytes = read_struct(bytes(start))
        except (IndexError, ValueError, RecursionError):
            return
        stored, expanded, v2 = _count(fields, _STORED), _count(fields, _EXPANDED), fields.get(_DATA_V2)
        raw = _count(v2, _DEFINITION_BYTES) + _count(v2, _REPETITION_BYTES)
        if isinstance(v2, Struct) and v2.get(_IS_COMPRESSED) is False:
            raw = stored
        at += header_bytes
        is_too_large = max(stored, expanded) > _MOST_PAGE_BYTES
        body = window.read(at, 0 if is_too_large else stored)
        page = _StoredPage(start[:header_bytes], body, stored, expanded, raw, _CRC in fields)
        yield page
        page_entries = _count(v2 or fields.get(_DATA_V1), _ENTRIES)
        is_first = at - header_bytes == chunk.start  # Only a dictionary has no entries, and it comes first.
        if not page.is_whole or not (page_entries or is_first):
            return
        at += stored
        entries += page_entries


def _count(fields: object, number: int) -> int:
    """In a damaged header, a field may be absent, out of range or of any type."""
    value = fields.get(number) if isinstance(fields, Struct) else None
    return value if isinstance(value, int) and 0 <= value < 2**31 else 0


class _Window:
    """Reads forwards through a chunk, a megabyte or a page at a time."""

    def __init__(self, file: Bytes, end: int) -> None:
        self._file, self._end = file, end
        self._start, self._held = 0, memoryview(b"")

    def read(self, at: int, size: int) -> memoryview:
        """Short only where the chunk or the file ends. The view stays valid."""
        kept = self._held[at - self._start :]
        if len(kept) < min(size, self._end - at):
            fresh = np.empty(min(max(size, _READ_BYTES), self._end - at), np.uint8).data
            fresh[: len(kept)] = kept
            filled = len(kept) + self._file.read_into(at + len(kept), fresh[len(kept) :])
            self._start, self._held = at, fresh[:filled]
            kept = self._held
        return kept[:size]


def _send(ring: Ring, place: int, content: memoryview) -> None:
    for done, piece in ring.pieces(place, len(content)):
        # NumPy copies without holding the GIL.
        np.asarray(piece)[:] = np.asarray(content[done : done + len(piece)])
