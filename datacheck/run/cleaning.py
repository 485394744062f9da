"""The clean copy of one file: its rows less those in its quarantine file, which is what conserves them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from datacheck.check.cleaner import Cleaner
from datacheck.check.result import Result
from datacheck.columns.column import NO_ITEMS
from datacheck.findings import Finding
from datacheck.inputs.opening import FilePart
from datacheck.inputs.parquet import ParquetPart
from datacheck.inputs.stream import StreamPart, joined
from datacheck.measures.gates import gate_measures
from datacheck.output import quarantine
from datacheck.output.quarantine import parquet_writer
from datacheck.output.rewrite import TypeChanged, rewriting
from datacheck.parquet.decoder import CHANGED, Unreadable
from datacheck.records import record
from datacheck.run.engine import Engine
from datacheck.run.files import unreadable
from datacheck.run.totals import FileCount
from datacheck.storage import Location, open_source
from datacheck.storage.location import stamp_of
from datacheck.storage.trouble import storage_errors

_BATCHES_A_GROUP = 3  # pyarrow writes a row group from memory, so a larger one is split


@record
class Copy:
    scanned: FileCount
    target: Location


def copy_part(engine: Engine, copy: Copy) -> Finding | None:
    """A finding if the file proves damaged in an undeclared column, has changed, or cannot keep a type."""
    scanned, part = copy.scanned, copy.scanned.part
    engine.threads.check()
    try:
        with open_source(part.location) as source:
            if source.stamp != scanned.stamp:
                raise Unreadable(CHANGED)
            if scanned.is_rewritten:
                with engine.open(part, source, in_table_types=True) as opened:
                    cleaner, typed_fields = _cleaner(engine, scanned, opened)
                    if isinstance(opened, ParquetPart):
                        _rewrite(engine, opened, cleaner, typed_fields, copy.target)
                    else:
                        _convert(engine, opened, cleaner, copy.target)
            else:
                part.location.copy_to(copy.target)
            copy.target.start_sync()
            if stamp_of(part.location) != source.stamp:
                raise Unreadable(CHANGED)
    except (Unreadable, FileNotFoundError) as error:
        return unreadable(error, part.name)
    except TypeChanged as error:
        message = (
            "The clean copy cannot keep its Parquet type. Drop its `repair`, or store it in a usual type."
        )
        return Finding.error("type_changed", message, file=part.name, column=str(error))
    return None


def _cleaner(engine: Engine, scanned: FileCount, part: FilePart) -> tuple[Cleaner, Sequence[int]]:
    """Also the top-level fields that its repairs work on."""
    assert engine.job.quarantine is not None
    set_aside = engine.job.quarantine / quarantine.file_name(scanned.part.name)
    verdicts = quarantine.read_verdicts(set_aside) if scanned.bad or scanned.repaired else iter(())
    repairer = engine.scanner_for(scanned.part, part).repairer if scanned.repaired else None
    deleted = part.stream.deleted if isinstance(part, StreamPart) else NO_ITEMS
    return Cleaner(
        verdicts, repairer, list(part.constants.values()), deleted
    ), repairer.fields if repairer else ()


def _rewrite(
    engine: Engine, part: ParquetPart, cleaner: Cleaner, typed_fields: Sequence[int], target: Location
) -> None:
    with rewriting(part.file, target, typed_fields) as writer:
        for group in part.filled_groups:
            engine.threads.check()
            dropped = cleaner.dropped_among_next(part.group_rows[group])
            if dropped is not None and not len(dropped):
                writer.copy_group(group)
            elif dropped is None or not (engine.job.screen and writer.thin_group(group, dropped)):
                batches = writer.rows.batches(group, range(len(part.file.schema)))
                _write_cleaned(engine, batches, cleaner, partial(writer.write_group, like=group))
                continue
            cleaner.step_over(part.group_rows[group])


def _convert(engine: Engine, part: StreamPart, cleaner: Cleaner, target: Location) -> None:
    with (
        target.writing() as sink,
        storage_errors("write", target),
        parquet_writer(sink, part.stream.schema) as writer,
    ):
        _write_cleaned(engine, joined(part.stream.batches), cleaner, writer.write_table)


def _write_cleaned(
    engine: Engine,
    batches: Iterable[pa.RecordBatch],
    cleaner: Cleaner,
    write_group: Callable[[pa.Table], None],
) -> None:
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for batch in batches:
        engine.threads.check()
        held += filter(len, cleaner.next(batch))
        held_bytes += batch.get_total_buffer_size()
        if held and held_bytes > _BATCHES_A_GROUP * engine.job.memory.batch_bytes:
            write_group(pa.Table.from_batches(held))
            held, held_bytes = [], 0
    if held:
        write_group(pa.Table.from_batches(held))


def measure_copy(engine: Engine, copy: Copy) -> Result:
    """What the gates need of a rewritten file. Dropping and repairing rows can break a gate that held."""
    result, found = Result(), replace(copy.scanned.part, format=None)
    with (
        open_source(copy.target) as source,
        storage_errors("read", copy.target),
        engine.open(found, source) as part,
    ):
        if part.rows:
            plan = engine.scanner_for(found, part).plan
            gates = list(
                gate_measures(plan.contract.schema, {name: plan.shapes[name] for name in plan.columns}, [])
            )
            names = [gate.column for gate in gates]
            for batch in part.all_batches(plan.stored_for(names)) if gates else ():
                columns = plan.unpacked(batch.columns, names)
                for gate in gates:
                    result.add_summary(gate.key, gate.take(columns[gate.column], engine.backend))
    return result
