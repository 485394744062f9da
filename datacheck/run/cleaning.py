"""The clean copy of one file: its rows less those in its quarantine file, which is what conserves them."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from datacheck import limits
from datacheck.check.cleaner import Cleaner
from datacheck.findings import Finding
from datacheck.output import quarantine
from datacheck.output.rewrite import writer_like
from datacheck.parquet.decoder import ParquetDecoder, Unreadable
from datacheck.run.engine import Engine
from datacheck.run.files import CHANGED, unreadable
from datacheck.run.totals import FileCount
from datacheck.storage import Location, open_source
from datacheck.storage.location import stamp_of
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
                _rewrite(engine, ParquetDecoder(source), copy)
            else:
                part.location.copy_to(copy.target)
            if stamp_of(part.location) != source.stamp:
                raise Unreadable(CHANGED)
    except (Unreadable, FileNotFoundError) as error:
        return unreadable(error, part.name)
    return None


def _rewrite(engine: Engine, file: ParquetDecoder, copy: Copy) -> None:
    assert engine.job.quarantine is not None
    part, scanner = engine.open(copy.scanned.part, file)
    verdicts = quarantine.read_verdicts(engine.job.quarantine / quarantine.file_name(copy.scanned.part.name))
    cleaner = Cleaner(verdicts, scanner.repairer, list(part.constants.values()))

    def write(pieces: list[pa.RecordBatch]) -> None:
        if rows := sum(map(len, pieces)):
            with storage_errors("write", copy.target):
                writer.write_table(pa.Table.from_batches(pieces), row_group_size=rows)

    with writer_like(file, copy.target) as writer:
        for group in part.filled_groups:
            held, held_bytes = [], 0
            for batch in file.batches(group, range(len(file.schema))):
                engine.threads.check()
                held += cleaner.next(batch)
                if (held_bytes := held_bytes + batch.get_total_buffer_size()) > ROW_GROUP_BYTES:
                    write(held)
                    held, held_bytes = [], 0
            write(held)
