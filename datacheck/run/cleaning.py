"""The clean copy of one file: its rows less those in its quarantine file, which is what conserves them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from datacheck import limits
from datacheck.check.repair import Repairer
from datacheck.columns.arrow import take_rows
from datacheck.columns.column import Array, Indices
from datacheck.findings import Finding
from datacheck.output import quarantine
from datacheck.output.rewrite import writer_like
from datacheck.parquet.decoder import ParquetDecoder, Unreadable
from datacheck.run.engine import Engine
from datacheck.run.files import CHANGED, unreadable
from datacheck.run.totals import FileCount
from datacheck.storage import Location, open_source
from datacheck.storage.trouble import storage_errors

ROW_GROUP_BYTES = 384 * limits.MIB  # pyarrow writes a row group from memory, so a larger one is split
_ROWS_WORTH_A_SLICE = 2_000  # between bad rows; with fewer, copying the good ones is quicker


@dataclass(frozen=True)
class Copy:
    scanned: FileCount
    target: Location


def copy_part(engine: Engine, copy: Copy) -> Finding | None:
    """A finding if the file proves damaged in an undeclared column, or has changed since the scan."""
    scanned, part = copy.scanned, copy.scanned.part
    engine.threads.check()
    try:
        with open_source(part.location) as source:
            if source.stamp != scanned.stamp:
                raise Unreadable(CHANGED)
            if scanned.bad or scanned.repaired:
                _rewrite(engine, ParquetDecoder(source), copy)
            else:
                part.location.copy_to(copy.target)
            if source.has_changed():
                raise Unreadable(CHANGED)
    except (Unreadable, FileNotFoundError) as error:
        return unreadable(error, part.name)
    return None


def _rewrite(engine: Engine, file: ParquetDecoder, copy: Copy) -> None:
    assert engine.job.quarantine is not None
    layout, constants = engine.layout_of(copy.scanned.part, file)
    verdicts = _Verdicts(
        quarantine.read_verdicts(engine.job.quarantine / quarantine.file_name(copy.scanned.part.name))
    )

    def write(pieces: list[pa.RecordBatch]) -> None:
        if rows := sum(map(len, pieces)):
            with storage_errors("write", copy.target):
                writer.write_table(pa.Table.from_batches(pieces), row_group_size=rows)

    with writer_like(file, copy.target) as writer:
        for group in (group for group, rows in enumerate(file.group_rows) if rows):
            held, held_bytes = [], 0
            for batch in file.batches(group, range(len(file.schema))):
                engine.threads.check()
                held += cleaned(batch, *verdicts.next(len(batch)), layout.repairer, constants)
                if (held_bytes := held_bytes + batch.get_total_buffer_size()) > ROW_GROUP_BYTES:
                    write(held)
                    held, held_bytes = [], 0
            write(held)


def cleaned(
    batch: pa.RecordBatch,
    rows: Indices,
    repaired: Array,
    repairer: Repairer | None,
    constants: Sequence[pa.Scalar] = (),
) -> list[pa.RecordBatch]:
    """What stays of a batch, in pieces. `constants` are its partition's values, which a repair may read."""
    if repairer and repaired.any():
        faulty = take_rows(batch, rows[repaired])
        for value in constants:
            faulty = faulty.append_column("partition", pa.repeat(value, len(faulty)))
        batch = _spliced(batch, rows[repaired], repairer.mend(faulty).columns[: batch.num_columns])
    return without(batch, rows[~repaired])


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


class _Verdicts:
    """Walks a quarantine file in step with its input."""

    def __init__(self, batches: Iterator[tuple[Indices, Array]]) -> None:
        self._batches = batches
        self._rows, self._repaired = np.empty(0, np.int64), np.empty(0, bool)
        self._start = 0

    def next(self, count: int) -> tuple[Indices, Array]:
        """Among the next rows of the input: which are quarantined, and whether each was repaired."""
        start, self._start = self._start, self._start + count
        while not (len(self._rows) and self._rows[-1] >= self._start) and (more := next(self._batches, None)):
            self._rows, self._repaired = np.append(self._rows, more[0]), np.append(self._repaired, more[1])
        here = [int(np.searchsorted(self._rows, self._start))]
        (rows, self._rows), (repaired, self._repaired) = (
            np.split(self._rows, here),
            np.split(self._repaired, here),
        )
        return rows - start, repaired
