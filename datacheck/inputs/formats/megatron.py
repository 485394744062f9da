"""Megatron's indexed data set: a `.bin` of ids, and an `.idx` that divides it into sequences and documents.

Megatron follows the index without looking, so all of it is checked before the first id is read.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import from_numpy
from datacheck.columns.column import Array
from datacheck.inputs.formats.base import Format, read_numbers
from datacheck.inputs.stream import Stream
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable
from datacheck.parquet.row_sizes import runs_within
from datacheck.records import record
from datacheck.storage import Location, Source, open_source

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type of the ids, sequences, entries of the documents
_MAGIC = b"MMIDIDX\0\0"
_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "<f8", 7: "<f4", 8: "<u2"}
_LENGTH, _POINTER = np.dtype("<i4"), np.dtype("<i8")
_ENTRIES_AT_ONCE = 1 << 18


@record
class Megatron(Format):
    """A row for each sequence."""

    column: str
    index: Location

    def read(self, source: Source, memory: Memory) -> Stream:
        with open_source(self.index) as file:
            try:
                index = _Index(file)
                index.check_sequences(source.size)
                index.check_documents()
            except Unreadable as error:
                raise Unreadable(f"its index {self.index.name} {error}") from None
        schema = pa.schema([(self.column, pa.list_(pa.from_numpy_dtype(index.dtype)))])
        return Stream(schema, index.sequences, self._batches(source, schema, memory))

    def _batches(self, source: Source, schema: pa.Schema, memory: Memory) -> Iterator[pa.RecordBatch]:
        row = offset = 0
        with open_source(self.index) as file:
            index = _Index(file)
            for _, lengths in index.lengths():
                sizes = lengths * index.dtype.itemsize
                memory.refuse_row(source.location, row + int(sizes.argmax()), sizes.max())
                for piece in np.split(lengths, np.cumsum(runs_within(sizes, memory.batch_bytes // 4))[:-1]):
                    offsets = np.append(0, np.cumsum(piece)).astype(np.int32)
                    ids = read_numbers(source, offset, int(offsets[-1]), index.dtype)
                    lists = pa.ListArray.from_arrays(from_numpy(offsets), from_numpy(ids))
                    yield pa.record_batch([lists], schema=schema)
                    row, offset = row + len(piece), offset + ids.nbytes


class _Index:
    """After its header come the sequences' lengths, their pointers, and each document's first sequence."""

    def __init__(self, file: Source) -> None:
        header = file.read(0, _HEADER.size).ljust(_HEADER.size, b"\xff")
        magic, version, code, self.sequences, self._boundaries = _HEADER.unpack(header)
        if magic != _MAGIC:
            raise Unreadable("is not one of Megatron's, which start with MMIDIDX")
        if file.size < _HEADER.size:
            raise Unreadable("is cut short within its header")
        if version != 1 or code not in _DTYPES:
            raise Unreadable(f"has the version {version} and the type code {code}, unlike Megatron's")
        self._file, self.dtype = file, np.dtype(_DTYPES[code])
        self._pointers_at = _HEADER.size + self.sequences * _LENGTH.itemsize
        self._boundaries_at = self._pointers_at + self.sequences * _POINTER.itemsize
        needed = self._boundaries_at + self._boundaries * _POINTER.itemsize
        if file.size not in (needed, needed + self.sequences):  # a multimodal one adds a byte for each
            raise Unreadable(
                f"has {file.size:,} bytes, but {self.sequences:,} sequences and {self._boundaries:,} "
                f"boundaries take {needed:,}, so it is {'cut short' if file.size < needed else 'damaged'}"
            )

    def lengths(self) -> Iterator[tuple[int, Array]]:
        """In pieces, each with the number of its first sequence."""
        for first in range(0, self.sequences, _ENTRIES_AT_ONCE):
            count = min(_ENTRIES_AT_ONCE, self.sequences - first)
            lengths = read_numbers(self._file, _HEADER.size + first * _LENGTH.itemsize, count, _LENGTH)
            yield first, lengths.astype(np.int64)

    def check_sequences(self, data_bytes: int) -> None:
        """They must follow each other without a gap, from the first byte of the data to its last."""
        end = 0
        for first, lengths in self.lengths():
            if lengths[at := int(np.argmax(lengths < 0))] < 0:
                raise Unreadable(f"gives sequence {first + at:,} the negative length {lengths[at]:,}")
            ends = end + np.cumsum(lengths) * self.dtype.itemsize
            starts = np.append(end, ends[:-1])
            pointers_at = self._pointers_at + first * _POINTER.itemsize
            pointers = read_numbers(self._file, pointers_at, len(lengths), _POINTER)
            if pointers[at := int(np.argmax(pointers != starts))] != starts[at]:
                raise Unreadable(
                    f"has a pointer to byte {pointers[at]:,} for sequence {first + at:,}, but by the lengths "
                    f"before it, that starts at {starts[at]:,}"
                )
            if ends[at := int(np.argmax(ends > data_bytes))] > data_bytes:
                raise Unreadable(
                    f"has sequence {first + at:,} end at byte {ends[at]:,}, past the {data_bytes:,} "
                    "that there are. The data is cut short, or belongs to another index"
                )
            end = int(ends[-1])
        if end < data_bytes:
            raise Unreadable(
                f"covers only {end:,} of the {data_bytes:,} bytes. It is stale, or belongs to other data"
            )

    def check_documents(self) -> None:
        last = None
        for first in range(0, self._boundaries, _ENTRIES_AT_ONCE):
            count = min(_ENTRIES_AT_ONCE, self._boundaries - first)
            starts = read_numbers(
                self._file, self._boundaries_at + first * _POINTER.itemsize, count, _POINTER
            )
            if last is None and starts[0]:
                raise Unreadable(f"starts its first document at sequence {starts[0]:,}, and not at 0")
            is_wrong = (np.diff(starts, prepend=last or 0) < 0) | (starts > self.sequences)
            if is_wrong[at := int(is_wrong.argmax())]:
                raise Unreadable(
                    f"starts document {first + at:,} at sequence {starts[at]:,}, which lies before the "
                    f"document before it or past the {self.sequences:,} sequences"
                )
            last = int(starts[-1])
        if (last or 0) != self.sequences:
            raise Unreadable(f"ends its last document at sequence {last or 0:,} of {self.sequences:,}")
