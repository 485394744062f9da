"""What must be checked before pyarrow looks at a file that may be damaged, lest it end the process.

Page headers are read here as well as in native/thrift.h, as this must also work without the extension.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck import limits
from datacheck.storage.source import Range, Source

# Types and field numbers of Thrift's compact protocol, and of Parquet's PageHeader.
_STOP, _TRUE, _FALSE, _INT16, _INT32, _INT64, _BINARY, _STRUCT = 0, 1, 2, 4, 5, 6, 8, 12
_EXPANDED, _STORED, _DICTIONARY_ENTRIES = (2,), (3,), (7, 1)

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
        size, fields = header
        claimed = max(fields.get(_EXPANDED, 0) * is_compressed, 8 * fields.get(_DICTIONARY_ENTRIES, 0))
        if claimed > limits.PAGE_BYTES:
            raise ValueError(f"a page expands to {claimed:,} bytes, past the limit of {limits.PAGE_BYTES:,}")
        if not is_compressed:  # only a dictionary, which comes first, can be larger than it is stored
            return
        start += size + max(fields.get(_STORED, 0), 0)


def _read_header(source: Source, start: int, end: int) -> tuple[int, dict[tuple[int, ...], int]] | None:
    for most in _HEADER_BYTES:
        fields: dict[tuple[int, ...], int] = {}
        try:
            return _read_struct(source.read(start, min(most, end - start)), 0, (), fields), fields
        except IndexError:
            continue
        except (ValueError, RecursionError):
            break
    return None


def _read_struct(data: bytes, at: int, path: tuple[int, ...], fields: dict[tuple[int, ...], int]) -> int:
    """Collect the integers by their paths of field numbers. Returns where the struct ends."""
    number = 0
    while (tag := data[at]) != _STOP:
        at, kind, number = at + 1, tag & 15, number + (tag >> 4)
        if tag < 16:
            number, at = _read_varint(data, at)
            number >>= 1
        if kind == _STRUCT:
            at = _read_struct(data, at, (*path, number), fields)
        elif kind in (_INT16, _INT32, _INT64, _BINARY):
            value, at = _read_varint(data, at)
            fields[(*path, number)] = (value >> 1) ^ -(value & 1)
            at += value if kind == _BINARY else 0
        elif kind not in (_TRUE, _FALSE):
            raise ValueError("no page header has a field of this type")
    return at + 1


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise ValueError("the number is too long")
