"""Files that hold one array of numbers: NumPy's `.npy`, and a raw `.bin` with no header at all."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import from_numpy
from datacheck.columns.column import Array
from datacheck.inputs.formats.base import Format, read_numbers
from datacheck.inputs.stream import Piece, Stream
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable
from datacheck.records import record
from datacheck.storage import Source

_NPY_HEADER_BYTES = 1 << 14  # NumPy itself reads none that is longer
_PIECES_A_BATCH = 4  # Several pieces are in flight for each thread.
_TELLING_IDS, _FEWEST_LOW_HALVES = 1_024, 16
_MOST_IN_A_HIGH_HALF = 3  # of 16 bits, for a vocabulary of up to 262,144


@record
class Npy(Format):
    """A row for each index of the first dimension. Further dimensions are lists."""

    column: str

    def read(self, source: Source, memory: Memory) -> Stream:
        header = io.BytesIO(source.read(0, min(source.size, _NPY_HEADER_BYTES)))
        try:
            is_first_version = np.lib.format.read_magic(header) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if is_first_version
                else np.lib.format.read_array_header_2_0
            )
            shape, is_column_major, dtype = read(header)
        except Exception as error:  # NumPy lets the errors of Python's own parser through
            raise Unreadable(f"it does not start with a NumPy header: {error!s:.200}") from None
        if dtype.kind not in "biuf" or dtype.itemsize > 8 or not shape or min(shape) < 0:
            raise Unreadable(
                f"it holds {'pickled objects' if dtype.hasobject else dtype} in the shape {shape}, and not "
                "an array of numbers. Save rows of different lengths as Parquet or JSON lines"
            )
        needed, stored = math.prod(shape) * dtype.itemsize, source.size - header.tell()
        if stored != needed:
            cause = "it is cut short" if stored < needed else "something was appended to it"
            raise Unreadable(f"its header promises {needed:,} bytes, and {stored:,} follow, so {cause}")
        return _Array(source, header.tell(), shape, dtype, is_column_major).stream(self.column, memory)


@record
class RawIds(Format):
    """One flat stream, with a row for each id."""

    column: str
    dtype: str

    def read(self, source: Source, memory: Memory) -> Stream:
        dtype = np.dtype(self.dtype)
        if source.size % dtype.itemsize:
            raise Unreadable(
                f"its {source.size:,} bytes are no whole number of {self.dtype} ids, "
                "so it is cut short or --dtype is wrong"
            )
        count = source.size // dtype.itemsize
        if count >= _TELLING_IDS and _are_halves(read_numbers(source, 0, _TELLING_IDS, dtype)):
            raise Unreadable(
                f"as {self.dtype}, every second id is 0 or little more, so it was written in a wider type. "
                f"Try --dtype uint{16 * dtype.itemsize}, and have the loader read that type too"
            )
        return _Array(source, 0, (count,), dtype, False).stream(self.column, memory)


def _are_halves(ids: Array) -> bool:
    """Whether they look like the low and high halves of wider ids, which may all be in range."""
    low, high = ids[::2], ids[1::2]
    is_high_half = (high >= 0) & (high <= _MOST_IN_A_HIGH_HALF)
    return bool(ids.itemsize in (2, 4) and is_high_half.all() and len(np.unique(low)) > _FEWEST_LOW_HALVES)


@record
class _Array:
    source: Source
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_column_major: bool

    def stream(self, column: str, memory: Memory) -> Stream:
        rows, row_bytes = self.shape[0], math.prod(self.shape[1:]) * self.dtype.itemsize
        memory.refuse_row(self.source.location, 0, row_bytes)
        step = max(1, memory.batch_bytes // _PIECES_A_BATCH // max(row_bytes, 1))
        schema = pa.schema([(column, self._rows(0, 0).type)])

        def read(first: int, count: int) -> pa.RecordBatch:
            return pa.record_batch([self._rows(first, count)], schema=schema)

        def pieces() -> Iterator[Piece]:
            for first in range(0, rows, step):
                count = min(step, rows - first)
                yield Piece(count, partial(read, first, count))

        is_local = self.source.descriptor is not None  # A store's file is fetched ahead, in order.
        return Stream(
            schema, rows, (piece.read() for piece in pieces()), pieces=pieces() if is_local else None
        )

    def _rows(self, first: int, count: int) -> pa.Array:
        array = from_numpy(self._numbers(first, count))
        for depth in reversed(range(1, len(self.shape))):
            lists = count * math.prod(self.shape[1:depth])
            array = pa.ListArray.from_arrays(
                from_numpy(np.arange(lists + 1, dtype=np.int32) * self.shape[depth]), array
            )
        return array

    def _numbers(self, first: int, count: int) -> Array:
        """Of these rows, one row after the other."""
        width = math.prod(self.shape[1:])

        def read(index: int, length: int) -> Array:
            return read_numbers(self.source, self.start + index * self.dtype.itemsize, length, self.dtype)

        if not (self.is_column_major and count and width):
            return read(first * width, count * width)
        columns = np.stack([read(column * self.shape[0] + first, count) for column in range(width)])
        return columns.reshape(*self.shape[:0:-1], count).T.ravel()
