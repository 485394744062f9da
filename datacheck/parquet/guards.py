"""What must be checked before pyarrow looks at a file that may be damaged, lest it end the process."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck import limits
from datacheck.parquet.thrift import Struct, read_struct
from datacheck.storage.source import Range, Source

# Field numbers of Parquet's PageHeader, and of the DictionaryPageHeader in it.
_EXPANDED, _STORED, _DICTIONARY, _ENTRIES = 2, 3, 7, 1

_HEADER_BYTES = 256, 1 << 24  # nearly always enough, and all that pyarrow accepts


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


def chunk_range(chunk: pq.ColumnChunkMetaData) -> Range:
    dictionary, data = chunk.dictionary_page_offset or 0, chunk.data_page_offset
    return dictionary if 0 < dictionary < data else data, chunk.total_compressed_size


def refuse_huge_pages(source: Source, chunk: pq.ColumnChunkMetaData) -> None:
    """Raise ValueError for a page that claims to be huge, as pyarrow would allocate whatever it claims.

    A header that makes no sense ends the walk, and is pyarrow's to report.
    """
    (start, length), is_compressed = chunk_range(chunk), chunk.compression != "UNCOMPRESSED"
    end = min(start + length, source.size)
    while 0 <= start < end and (header := _read_header(source, start, end)):
        stored, expanded, entries = header
        claimed = max(expanded if is_compressed else 0, 8 * entries)
        if claimed > limits.PAGE_BYTES:
            raise ValueError(f"a page expands to {claimed:,} bytes, past the limit of {limits.PAGE_BYTES:,}")
        if not is_compressed:  # only a dictionary, which comes first, can be larger than it is stored
            return
        start += stored


def _read_header(source: Source, start: int, end: int) -> tuple[int, int, int] | None:
    """The bytes that a page takes in the file, those that it expands to, and its dictionary's entries."""
    for most in _HEADER_BYTES:
        try:
            header, size = read_struct(source.read(start, min(most, end - start)))
        except IndexError:
            continue
        except (ValueError, RecursionError):
            break
        entries = _integer(header.get(_DICTIONARY), _ENTRIES)
        return size + max(_integer(header, _STORED), 0), _integer(header, _EXPANDED), entries
    return None


def _integer(struct: object, number: int) -> int:
    """In a damaged header, a field may be absent or of any type."""
    return value if isinstance(struct, Struct) and isinstance(value := struct.get(number), int) else 0
