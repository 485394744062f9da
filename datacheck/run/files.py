"""The task for one file: open it, and scan it unless its result was saved."""

from __future__ import annotations

from collections.abc import Container
from contextlib import ExitStack
from functools import partial

import pyarrow as pa

from datacheck.check.result import FileResult
from datacheck.columns.shape import stored_type
from datacheck.findings import Cause, Finding
from datacheck.inputs.discovery import DataFile
from datacheck.inputs.parquet import ParquetPart
from datacheck.inputs.side_files import Footprint
from datacheck.output.quarantine import file_name, quarantine_at
from datacheck.parquet.decoder import CHANGED, Unreadable
from datacheck.plan.plan import Plan
from datacheck.run.engine import Engine
from datacheck.storage import Location, Source, open_source


def scan_part(engine: Engine, part: DataFile, listed_state: Container[str] | None = None) -> FileResult:
    """Running this twice is safe: it writes at most one file, whole, under a name of the part's own."""
    job = engine.job
    quarantine = job.quarantine / file_name(part.name) if job.quarantine else None
    try:
        if job.state:
            return _restore_or_scan(engine, part, quarantine, listed_state)
        with open_source(part.location, part.size) as source:
            return _scan_one_version(engine, part, source, quarantine)
    except (Unreadable, FileNotFoundError) as error:
        return FileResult(findings=[unreadable(error)])


def _restore_or_scan(
    engine: Engine, part: DataFile, quarantine: Location | None, listed_state: Container[str] | None
) -> FileResult:
    from datacheck.run.resume import State, listed_key

    job, source = engine.job, None
    with ExitStack() as stack:
        if (key := listed_key(job, part)) is None:
            source = stack.enter_context(open_source(part.location, part.size))
            from datacheck.run.resume import opened_key

            key = opened_key(job, part, source)
        state = State(job, part, key, listed_state)
        if (saved := state.restore(quarantine)) is not None:
            engine.watch.on_rows(part.name, saved.result.rows, saved.result.bad, 1.0)
            return saved
        source = source or stack.enter_context(open_source(part.location, part.size))
        scanned = _scan_one_version(engine, part, source, quarantine)
    if not engine.watch.halt.is_set():
        state.save(scanned, quarantine)
    return scanned


def unreadable(error: Exception, file: str | None = None) -> Finding:
    cause: Cause | None = "file_gone" if isinstance(error, FileNotFoundError) else None
    return Finding.error(
        "unreadable_file", f"It cannot be read: {str(error).rstrip('.')}.", file=file, cause=cause
    )


def _scan_one_version(
    engine: Engine, found: DataFile, source: Source, quarantine: Location | None
) -> FileResult:
    if source.is_listed_as(found.version):
        scanned = engine.threads.compute(partial(_scan, engine, found, source, quarantine))
        if not source.has_changed():
            return scanned
        if quarantine:
            quarantine.delete()
    raise Unreadable(CHANGED)


def _scan(engine: Engine, found: DataFile, source: Source, quarantine: Location | None) -> FileResult:
    with engine.open(found, source) as part:
        scanned, file = FileResult(stamp=source.stamp), part.file if isinstance(part, ParquetPart) else None
        if file:
            scanned.footprint = Footprint(tuple(file.group_rows), tuple(file.names))
        if not part.rows:
            scanned.findings = [Finding.warning("empty_file", "It holds no rows.")]
            return scanned
        scanner = engine.scanner_for(found, part)
        scanned.findings, scanned.types = (
            scanner.findings,
            # Another format's nulls have no type to store, which matters only once they are copied.
            stored_types(scanner.plan) if file or engine.job.repair else scanner.plan.types,
        )
        if file and any(key in file.names for key, _ in found.partition):
            read = {*scanner.plan.columns, *(name for rule in scanner.plan.rules for name in rule.reads)}
            from datacheck.inputs.shadowing import shadowed_columns

            scanned.findings = [*scanned.findings, *shadowed_columns(found, file, read)]
        with quarantine_at(quarantine, file) as set_aside:
            scanned.result = scanner.scan(part, engine.threads, set_aside, found.repeats)
    return scanned


def stored_types(plan: Plan) -> dict[str, str]:
    """Unlike the plan's, these name Arrow's null type, which readers cannot put beside another."""
    if all(plan.types.values()):
        return plan.types
    untyped = (plan.shapes[name] for name in plan.columns if name not in plan.unstored)
    return plan.types | {shape.name: stored_type(shape) for shape in untyped if pa.types.is_null(shape.type)}
