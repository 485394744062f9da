"""Rows that can be read only in order, as a part: a file that is not Parquet, or a stream in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from datacheck.columns.arrow import columns_of, take_rows
from datacheck.columns.column import NO_ITEMS, Indices
from datacheck.columns.shape import Shape
from datacheck.inputs.part import Batch, Part, with_constants
from datacheck.memory import Memory

_MOST_BATCH_ROWS = 1 << 21  # More than of Parquet, as a row may be two bytes, and each batch costs time.
_SMALL_ROWS, _SMALL_BYTES = 1 << 16, 1 << 20  # batches below both are joined, as each costs time to judge


class Piece(NamedTuple):
    rows: int
    read: Callable[[], pa.RecordBatch]

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> Piece:
        return cls(len(batch), lambda: batch)


class Stream(NamedTuple):
    schema: pa.Schema
    rows: int  # an estimate will do, but it is 0 only if there are none
    batches: Iterator[pa.RecordBatch]
    deleted: Indices = NO_ITEMS  # rows that are in the batches and keep their numbers, but count for nothing
    pieces: Iterable[Piece] | None = None  # the same rows, if any thread can read any of them


class StreamPart(Part):
    """Its groups come into being as `filled_groups` is walked, and each can be read once."""

    def __init__(
        self,
        stream: Stream,
        memory: Memory,
        name: str | None = None,
        constants: Mapping[str, pa.Scalar] | None = None,
    ) -> None:
        """`constants` are the values of its partition."""
        self.name, self.rows, self.stream, self._memory = name, stream.rows, stream, memory
        self.constants = dict(constants or {})
        self.unstored = tuple(self.constants)
        self.schema = with_constants(stream.schema, self.constants)
        self.group_rows: list[int] = []
        self._unread: dict[int, tuple[int, Piece]] = {}  # by group: its first row, and its rows

    @property
    def filled_groups(self) -> Iterator[int]:
        first = 0
        for piece in self.stream.pieces or map(Piece.of, joined(self.stream.batches)):
            self._unread[len(self.group_rows)] = first, piece
            self.group_rows.append(piece.rows - len(among(self.stream.deleted, first, piece.rows)))
            first += piece.rows
            yield len(self.group_rows) - 1

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        first, unread = self._unread.pop(group)
        piece = unread.read()
        by_bytes = len(piece) * self._memory.batch_bytes // max(piece.get_total_buffer_size(), 1)
        step = max(1, min(by_bytes, _MOST_BATCH_ROWS))
        for start in range(0, len(piece), step):
            rows, picked = piece[start : start + step], None
            numbers = range(first + start, first + start + len(rows))
            if len(deleted := among(self.stream.deleted, numbers.start, len(rows))):
                live = np.delete(np.arange(len(rows)), deleted)
                rows, picked = take_rows(rows, live), live + numbers.start
            if self.constants:
                added = [pa.repeat(value, len(rows)) for value in self.constants.values()]
                rows = pa.record_batch([*rows.columns, *added], schema=self.schema)
            if len(rows):
                yield Batch(numbers, columns_of(rows.column, shapes), partial(take_rows, rows), picked=picked)


def among(ascending: Indices, first: int, count: int) -> Indices:
    """Those of the rows that lie in a run, counted from its start."""
    start, stop = np.searchsorted(ascending, [first, first + count]) if len(ascending) else (0, 0)
    return ascending[start:stop] - first


def joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows, with no empty batch and few small ones."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in filter(len, batches):
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= _SMALL_ROWS or size >= _SMALL_BYTES:
            yield pa.concat_batches(held) if len(held) > 1 else batch
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_batches(held)
