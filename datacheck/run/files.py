"""Scanning one file: for each row group screen, then decode what is left, then set bad rows aside."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import pyarrow as pa

from datacheck.check.batches import BatchScanner
from datacheck.check.result import FileResult, Result
from datacheck.check.scanner import Layout
from datacheck.check.spool import Spool
from datacheck.columns.arrow import take_rows
from datacheck.columns.column import Indices
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile
from datacheck.inputs.side_files import Footprint
from datacheck.output.quarantine import QuarantineWriter, file_name
from datacheck.parquet.decoder import ParquetDecoder, RowPicker, Unreadable
from datacheck.run.engine import Engine
from datacheck.run.resume import State
from datacheck.storage import Location, Source, open_source

CHANGED = "it changed while it was being read"


def scan_part(engine: Engine, part: DataFile) -> FileResult:
    """Running this twice is safe: it writes at most one file, whole, under a name of the part's own."""
    job = engine.job
    quarantine = job.quarantine / file_name(part.name) if job.quarantine else None
    try:
        with open_source(part.location) as source:
            if job.state is None:
                return _scan(engine, part, source, quarantine)
            state = State(job, part, source)
            if (saved := state.restore(quarantine)) is not None:
                engine.watch.on_rows(part, saved.result.rows, saved.result.bad, 1.0)
                return saved
            scanned = _scan(engine, part, source, quarantine)
            if not engine.watch.halt.is_set():
                state.save(scanned, quarantine)
            return scanned
    except (Unreadable, FileNotFoundError) as error:
        return FileResult(findings=[unreadable(error)])


def unreadable(cause: object, file: str | None = None) -> Finding:
    return Finding.error("unreadable_file", f"It cannot be read: {str(cause).rstrip('.')}.", file=file)


def _scan(engine: Engine, part: DataFile, source: Source, quarantine: Location | None) -> FileResult:
    file = ParquetDecoder(source)
    scanned = FileResult(footprint=Footprint(tuple(file.group_rows), tuple(file.names)), stamp=source.stamp)
    if not file.rows:
        scanned.findings = [Finding.warning("empty_file", "It holds no rows.")]
        return scanned
    layout, constants = engine.layout_of(part, file)
    scanned.findings, scanned.types = layout.plan.findings, layout.plan.types
    groups = _Groups(engine, part, file, layout, constants, list(accumulate(file.group_rows, initial=0)))
    filled = [group for group, rows in enumerate(file.group_rows) if rows]
    with (
        QuarantineWriter(quarantine) if quarantine else nullcontext() as writer,
        closing(engine.threads.in_order(groups.scan, filled)) as results,
    ):
        for result, spool in results:
            scanned.result.add(result)
            for rows in spool.drain():
                assert writer is not None
                writer.write(rows)
        if source.has_changed():
            raise Unreadable(CHANGED)
    return scanned


@dataclass
class _Groups:
    engine: Engine
    part: DataFile
    file: ParquetDecoder
    layout: Layout
    constants: list[pa.Scalar]
    first_rows: list[int]

    def scan(self, group: int) -> tuple[Result, Spool]:
        engine, layout, plan = self.engine, self.layout, self.layout.plan
        result, spool = Result(), Spool()
        engine.threads.check()
        if engine.watch.halt.is_set():
            return result, spool
        with self.file.fetching(group, layout.fields) as file:
            measures = [measure for measure in plan.measures if measure.key not in engine.watch.settled]
            outcome = layout.screen(file, group, measures)
            suspects = [name for name in plan.columns if name not in outcome.cleared]
            rules = [*(rule for name in suspects for rule in layout.rules_of[name]), *plan.evaluators]
            keeps_rows = engine.job.quarantine is not None
            scanner = BatchScanner(
                plan, rules, suspects, measures, engine.backend, layout.repairer, keeps_rows, self.part.name
            )
            for batch_result, rejected in self._decode(file, group, scanner):
                result.add(batch_result)
                spool.add(rejected)
                engine.watch.on_rows(
                    self.part, batch_result.rows, batch_result.bad, batch_result.rows / file.rows
                )
                engine.threads.check()
                if engine.watch.halt.is_set():
                    break
        for name in suspects:
            result.left[outcome.left[name]] += result.values[name]
        result.values.update(outcome.cleared)
        for name in {tally.column for tally in result.tallies.values()}:
            layout.found_dirty(name)
        return result, spool

    def _decode(
        self, file: ParquetDecoder, group: int, scanner: BatchScanner
    ) -> Iterator[tuple[Result, pa.RecordBatch | None]]:
        layout, rows = self.layout, file.group_rows[group]
        needed = {shape.field for shape in layout.plan.stored_for(scanner.reads())}
        if not needed:
            yield Result(rows=rows), None
            return
        decoded = sorted(field for field in needed if field < layout.stored)
        others = [field for field in range(layout.stored) if field not in needed]
        # One huge row group gives the other threads nothing to do, so pyarrow may spread its columns.
        spread = (
            len(file.group_rows) == 1
            and rows > 4 * file.batch_rows(group)
            and self.engine.threads.count >= pa.cpu_count()
        )
        picker = RowPicker(file.batches(group, others, threads=spread))
        start = 0
        for batch in file.batches(group, decoded, threads=spread):
            fields = dict(zip(decoded, batch.columns, strict=True))
            fields |= {
                layout.stored + at: pa.repeat(value, batch.num_rows)
                for at, value in enumerate(self.constants)
                if layout.stored + at in needed
            }
            first = self.first_rows[group] + start
            whole_rows = partial(self._whole_rows, batch, decoded, picker, others, start)
            yield scanner.scan(fields, range(first, first + batch.num_rows), whole_rows)
            start += batch.num_rows

    def _whole_rows(
        self,
        batch: pa.RecordBatch,
        decoded: list[int],
        picker: RowPicker,
        others: list[int],
        start: int,
        rows: Indices,
    ) -> pa.RecordBatch:
        fields = dict(zip(decoded, take_rows(batch, rows).columns, strict=True))
        if others:
            fields |= zip(others, picker.take(rows + start).columns, strict=True)
        arrays = [fields[index] for index in range(self.layout.stored)]
        return pa.record_batch(
            [*arrays, *(pa.repeat(value, len(rows)) for value in self.constants)], schema=self.layout.schema
        )
