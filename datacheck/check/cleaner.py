"""What stays of a part: its rows less those that were set aside, with the repaired ones mended."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from datacheck.check.repair import Repairer
from datacheck.columns.arrow import take_rows
from datacheck.columns.column import NO_ITEMS, Array, Indices
from datacheck.inputs.stream import among

_ROWS_WORTH_A_SLICE = 2_000  # between bad rows; with fewer, copying the good ones is quicker
_MOST_ROWS_AHEAD = 1 << 22  # so that memory does not grow with a row group


class Cleaner:
    """Walks the rows that were set aside in step with the part that they came from."""

    def __init__(
        self,
        verdicts: Iterator[tuple[Indices, Array]],
        repairer: Repairer | None,
        constants: Sequence[pa.Scalar] = (),
        deleted: Indices = NO_ITEMS,
    ) -> None:
        """`constants` are the values of its partition, which a repair may read. `deleted` rows go too."""
        self._deleted = deleted
        self._verdicts, self._repairer, self._constants = verdicts, repairer, constants
        self._rows, self._repaired = NO_ITEMS, np.empty(0, bool)
        self._start = 0

    def next(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        """What stays of the part's next rows, in pieces."""
        deleted = among(self._deleted, self._start, len(batch))
        rows, repaired = self._among_next(len(batch))
        if self._repairer and repaired.any():
            faulty = take_rows(batch, rows[repaired])
            for value in self._constants:
                faulty = faulty.append_column("partition", pa.repeat(value, len(faulty)))
            batch = _spliced(batch, rows[repaired], self._repairer.mend(faulty).columns[: batch.num_columns])
        return without(batch, np.union1d(rows[~repaired], deleted) if len(deleted) else rows[~repaired])

    def dropped_among_next(self, count: int) -> Indices | None:
        """Which of the next rows were set aside, without moving on.

        None if they are very many, or if one is to be repaired.
        """
        self._read_past(self._start + count - 1, _MOST_ROWS_AHEAD)
        here = int(np.searchsorted(self._rows, self._start + count))
        if here >= _MOST_ROWS_AHEAD or self._repaired[:here].any():
            return None
        return self._rows[:here] - self._start

    def step_over(self, count: int) -> None:
        self._among_next(count)

    def _read_past(self, row: int, most: float = np.inf) -> None:
        while len(self._rows) < most and not (len(self._rows) and self._rows[-1] > row):
            if not (more := next(self._verdicts, None)):
                return
            self._rows, self._repaired = np.append(self._rows, more[0]), np.append(self._repaired, more[1])

    def _among_next(self, count: int) -> tuple[Indices, Array]:
        """Which of the next rows were set aside, and whether each was repaired."""
        start, self._start = self._start, self._start + count
        self._read_past(self._start - 1)
        here = int(np.searchsorted(self._rows, self._start))
        rows, self._rows = self._rows[:here], self._rows[here:]
        repaired, self._repaired = self._repaired[:here], self._repaired[here:]
        return rows - start, repaired


def without(batch: pa.RecordBatch, rows: Indices) -> list[pa.RecordBatch]:
    if len(rows) * _ROWS_WORTH_A_SLICE <= len(batch):
        edges = [-1, *rows.tolist(), len(batch)]
        return [batch[after + 1 : before] for after, before in pairwise(edges) if after + 1 < before]
    keep = np.ones(len(batch), bool)
    keep[rows] = False
    return [take_rows(batch, np.flatnonzero(keep))]


def _spliced(batch: pa.RecordBatch, rows: Indices, replacements: list[pa.Array]) -> pa.RecordBatch:
    sources = np.arange(len(batch))
    sources[rows] = len(batch) + np.arange(len(rows))
    return take_rows(pa.concat_batches([batch, pa.record_batch(replacements, schema=batch.schema)]), sources)
