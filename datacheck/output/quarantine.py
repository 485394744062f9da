"""The quarantine: each bad row whole, with where it came from and why it is here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck import limits
from datacheck.check.rejects import FILE, REPAIRED, ROW, VIOLATIONS, verdicts_in
from datacheck.columns.column import Array, Indices
from datacheck.storage import Location, open_source
from datacheck.storage.trouble import storage_errors

FOLDER = "quarantine"

_ROW_GROUP_BYTES = 16 * limits.MIB


def file_name(part_name: str) -> str:
    """Partition columns are stored in the rows, so the folders must not look like partitions as well."""
    return part_name.replace("=", "-").removesuffix(".parquet") + ".parquet"


class QuarantineWriter:
    """The file appears on a clean exit, and only if there were rows."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._stack = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0

    def write(self, rows: pa.RecordBatch) -> None:
        self._pending.append(rows)
        self._pending_bytes += rows.get_total_buffer_size()
        if self._pending_bytes > _ROW_GROUP_BYTES:
            with storage_errors("write", self._location):
                self._flush()

    def _flush(self) -> None:
        table = pa.Table.from_batches(self._pending)
        self._pending, self._pending_bytes = [], 0
        if self._writer is None:
            sink = self._stack.enter_context(self._location.writing())
            repeating = [FILE, *(f"{VIOLATIONS}.list.element.{name}" for name in ("column", "rule"))]
            self._writer = pq.ParquetWriter(
                sink, table.schema, use_dictionary=repeating, data_page_version="1.0"
            )
            self._stack.enter_context(self._writer)
        self._writer.write_table(table)

    def __enter__(self) -> QuarantineWriter:
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0]:
            with suppress(OSError):  # the first failure is the one to report
                self._stack.__exit__(*failure)
            return
        with storage_errors("write", self._location), self._stack:
            if self._pending:
                self._flush()


def read_verdicts(location: Location) -> Iterator[tuple[Indices, Array]]:
    """The numbers of a file's quarantined rows, and whether each was repaired, in batches."""
    with open_source(location) as source, storage_errors("read", location):
        file = pq.ParquetFile(source.for_pyarrow(), pre_buffer=False)
        yield from map(verdicts_in, file.iter_batches(columns=[ROW, REPAIRED], use_threads=False))


def stored_rows(location: Location) -> int:
    with open_source(location) as source, storage_errors("read", location):
        return int(pq.read_metadata(source.for_pyarrow()).num_rows)


@contextmanager
def quarantine_at(location: Location | None) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """What takes the bad rows of one part. Without a location they are not kept."""
    if location is None:
        yield lambda rows: None
    else:
        with QuarantineWriter(location) as writer:
            yield writer.write
