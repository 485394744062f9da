"""The headers of a column chunk's pages. pyarrow has not checked them yet, so they may be damaged."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow.parquet as pq

from datacheck import limits
from datacheck.parquet.extension import native
from datacheck.parquet.guards import chunk_range
from datacheck.parquet.thrift import Struct, read_struct
from datacheck.storage.source import Source

# Field numbers of Parquet's PageHeader, and of the header in it for each kind of page.
_EXPANDED, _STORED, _DATA_V1, _DICTIONARY, _DATA_V2 = 2, 3, 5, 7, 8
_ENTRIES, _V1_ENCODING, _V2_ENCODING, _DEFINITION_BYTES, _REPETITION_BYTES, _IS_COMPRESSED = 1, 2, 4, 5, 6, 7

_HEADER_BYTES = 256, 1 << 24  # nearly always enough, and all that pyarrow accepts


class Page(NamedTuple):
    start: int  # of its body in the file
    stored: int
    expanded: int
    dictionary_entries: int
    entries: int  # a data page's values, nulls and empty lists
    encoding: int
    # A v2 page keeps its levels in front of what is compressed. A v1 page has None.
    level_bytes: tuple[int, int] | None  # repetition, definition
    is_compressed: bool


def pages_of(source: Source, chunk: pq.ColumnChunkMetaData) -> Iterator[Page]:
    """A header that makes no sense ends the walk, and is pyarrow's to report."""
    (start, length), has_codec = chunk_range(chunk), chunk.compression != "UNCOMPRESSED"
    end = min(start + length, source.size)
    while 0 <= start < end and (found := _read_header(source, start, end)):
        header, size = found
        v2 = header.get(_DATA_V2) if isinstance(header.get(_DATA_V2), Struct) else None
        data = v2 or header.get(_DATA_V1)
        page = Page(
            start + size,
            _count(header, _STORED),
            _count(header, _EXPANDED),
            _count(header.get(_DICTIONARY), _ENTRIES),
            _count(data, _ENTRIES),
            _count(data, _V2_ENCODING if v2 else _V1_ENCODING),
            (_count(v2, _REPETITION_BYTES), _count(v2, _DEFINITION_BYTES)) if v2 else None,
            has_codec and (v2 is None or v2.get(_IS_COMPRESSED) is not False),
        )
        yield page
        start = page.start + page.stored


def refuse_huge_pages(source: Source, chunk: pq.ColumnChunkMetaData) -> None:
    """Raise ValueError for a page that claims to be huge, as pyarrow would allocate whatever it claims."""
    is_compressed = chunk.compression != "UNCOMPRESSED"
    if is_compressed and native and (descriptor := source.descriptor) is not None:
        start, length = chunk_range(chunk)
        end = min(start + length, source.size)
        if 0 <= start < end <= native.end_of_modest_pages(descriptor, start, end, limits.PAGE_BYTES):
            return  # Reading each header in Python would add a fifth to the time of decoding.
    for page in pages_of(source, chunk):
        claimed = max(page.expanded if is_compressed else 0, 8 * page.dictionary_entries)
        if claimed > limits.PAGE_BYTES:
            raise ValueError(f"a page expands to {claimed:,} bytes, past the limit of {limits.PAGE_BYTES:,}")
        if not is_compressed:  # only a dictionary, which comes first, can be larger than it is stored
            return


def _read_header(source: Source, start: int, end: int) -> tuple[Struct, int] | None:
    for most in _HEADER_BYTES:
        try:
            return read_struct(source.read(start, min(most, end - start)))
        except IndexError:
            continue
        except (ValueError, RecursionError):
            break
    return None


def _count(struct: object, number: int) -> int:
    """In a damaged header, a field may be absent, negative or of any type."""
    return max(value, 0) if isinstance(struct, Struct) and isinstance(value := struct.get(number), int) else 0
