"""The clean copy of one file: its rows less those in its quarantine file, which is what conserves them."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from datacheck.check.cleaner import Cleaner
from datacheck.check.result import Result
from datacheck.findings import Finding
from datacheck.measures.gates import gate_measures
from datacheck.output import quarantine
from datacheck.output.rewrite import TypeChanged, rewriting
from datacheck.parquet.decoder import ParquetDecoder, Unreadable
from datacheck.run.engine import Engine
from datacheck.run.files import CHANGED, unreadable
from datacheck.run.totals import FileCount
from datacheck.storage import Location, open_source
from datacheck.storage.location import stamp_of
from datacheck.storage.trouble import storage_errors

_BATCHES_A_GROUP = 4  # pyarrow writes a row group from memory, so a larger one is split


@dataclass(frozen=True)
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
                _rewrite(engine, ParquetDecoder(source, memory=engine.job.memory), copy)
            else:
                part.location.copy_to(copy.target)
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


def _rewrite(engine: Engine, file: ParquetDecoder, copy: Copy) -> None:
    assert engine.job.quarantine is not None
    part, scanner = engine.open(copy.scanned.part, file)
    verdicts = quarantine.read_verdicts(engine.job.quarantine / quarantine.file_name(copy.scanned.part.name))
    repairer = scanner.repairer if copy.scanned.repaired else None
    cleaner = Cleaner(verdicts, repairer, list(part.constants.values()))
    most_bytes = _BATCHES_A_GROUP * file.memory.batch_bytes
    with rewriting(file, copy.target, repairer.fields if repairer else ()) as writer:

        def write(pieces: list[pa.RecordBatch], group: int) -> None:
            if any(map(len, pieces)):
                writer.write_group(pa.Table.from_batches(pieces), like=group)

        for group in part.filled_groups:
            engine.threads.check()
            if cleaner.passes_over(file.group_rows[group]):
                writer.copy_group(group)
                continue
            held, held_bytes = [], 0
            for batch in writer.rows.batches(group, range(len(file.schema))):
                engine.threads.check()
                held += cleaner.next(batch)
                if (held_bytes := held_bytes + batch.get_total_buffer_size()) > most_bytes:
                    write(held, group)
                    held, held_bytes = [], 0
            write(held, group)


def measure_copy(engine: Engine, copy: Copy) -> Result:
    """What the gates need of a rewritten file. Dropping and repairing rows can break a gate that held."""
    result = Result()
    with open_source(copy.target) as source, storage_errors("read", copy.target):
        if (file := ParquetDecoder(source, memory=engine.job.memory)).rows:
            part, scanner = engine.open(copy.scanned.part, file)
            plan = scanner.plan
            gates = list(
                gate_measures(plan.contract.schema, {name: plan.shapes[name] for name in plan.columns}, [])
            )
            names = [gate.column for gate in gates]
            for batch in part.all_batches(plan.stored_for(names)) if gates else ():
                columns = plan.unpacked(batch.columns, names)
                for gate in gates:
                    result.add_summary(gate.key, gate.take(columns[gate.column], engine.backend))
    return result
