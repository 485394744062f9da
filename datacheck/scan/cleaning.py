"""The clean copy of one file: its rows less those in its quarantine file, which is what conserves them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from datacheck import limits
from datacheck.backends.base import Array, Indices
from datacheck.dataset.parquet import ParquetPart, Unreadable, take_rows
from datacheck.findings import Finding
from datacheck.output import quarantine
from datacheck.output.rewrite import writer_like
from datacheck.scan.engine import Engine
from datacheck.scan.files import CHANGED, unreadable
from datacheck.scan.layout import Layout
from datacheck.scan.totals import FileCount
from datacheck.storage import Location, open_source
from datacheck.storage.trouble import storage_errors

ROW_GROUP_BYTES = 384 * limits.MIB  # pyarrow writes a row group from memory, so a larger one is split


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
                _rewrite(engine, ParquetPart(source), copy)
            else:
                part.location.copy_to(copy.target)
            if source.has_changed():
                raise Unreadable(CHANGED)
    except (Unreadable, FileNotFoundError) as error:
        return unreadable(error, part.name)
    return None


def _rewrite(engine: Engine, file: ParquetPart, copy: Copy) -> None:
    assert engine.job.quarantine is not None
    layout, constants = engine.layout_of(copy.scanned.part, file)
    verdicts = _Verdicts(
        quarantine.read_verdicts(engine.job.quarantine / quarantine.file_name(copy.scanned.part.name))
    )
    with writer_like(file, copy.target) as writer:
        for group in (group for group, rows in enumerate(file.group_rows) if rows):
            batches = file.batches(group, range(len(file.schema)))
            for table in _row_groups(
                cleaned(batch, *verdicts.next(len(batch)), layout, constants) for batch in batches
            ):
                engine.threads.check()
                with storage_errors("write", copy.target):
                    writer.write_table(table, row_group_size=len(table))


def cleaned(
    batch: pa.RecordBatch, rows: Indices, repaired: Array, layout: Layout, constants: list[pa.Scalar]
) -> pa.RecordBatch:
    if not repaired.any():
        return without(batch, rows)
    assert layout.repairer is not None
    faulty = take_rows(batch, rows[repaired])
    arrays = [*faulty.columns, *(pa.repeat(value, len(faulty)) for value in constants)]
    mended = layout.repairer.mend(pa.record_batch(arrays, schema=layout.schema))
    return without(spliced(batch, rows[repaired], mended.columns[: layout.stored]), rows[~repaired])


def without(batch: pa.RecordBatch, rows: Indices) -> pa.RecordBatch:
    if not len(rows):
        return batch
    keep = np.ones(len(batch), bool)
    keep[rows] = False
    return take_rows(batch, np.flatnonzero(keep))


def spliced(batch: pa.RecordBatch, rows: Indices, replacements: list[pa.Array]) -> pa.RecordBatch:
    sources = np.arange(len(batch))
    sources[rows] = len(batch) + np.arange(len(rows))
    return take_rows(pa.concat_batches([batch, pa.record_batch(replacements, schema=batch.schema)]), sources)


def _row_groups(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        if (size := size + batch.get_total_buffer_size()) > ROW_GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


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
