"""The quarantine: each bad row whole, with where it came from and why it is here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck import limits
from datacheck.check.rejects import FILE, REPAIRED, ROW, VIOLATIONS, verdicts_in
from datacheck.columns.column import Array, Indices
from datacheck.columns.shape import with_leaves
from datacheck.errors import UsageError
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.storage import Location, open_source
from datacheck.storage.trouble import storage_errors

FOLDER = "quarantine"

_ROW_GROUP_BYTES = 16 * limits.MIB


def file_name(part_name: str) -> str:
    """Partition columns are stored in the rows, so the folders must not look like partitions as well."""
    return part_name.replace("=", "-").removesuffix(".parquet") + ".parquet"


def parquet_writer(sink: pa.NativeFile, schema: pa.Schema, **options: Any) -> pq.ParquetWriter:
    """Other formats can hold what Parquet cannot, such as a union or an object without keys."""
    for field in schema:
        if "struct<>" in (type := str(field.type)) or "union<" in type:
            raise UsageError(
                f"The column {field.name!r} has the type {type:.200}, which Parquet cannot store, so its "
                "rows can be neither set aside nor copied. Drop that column."
            )
    return pq.ParquetWriter(sink, schema, data_page_version="1.0", **options)


class QuarantineWriter:
    """The file appears on a clean exit, and only if there were rows."""

    def __init__(self, location: Location, original: ParquetDecoder | None = None) -> None:
        self._location, self._original = location, original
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
        as_int96 = False
        if self._original and self._original.int96_fields:
            table, as_int96 = _for_spark(table, self._original)
        if self._writer is None:
            sink = self._stack.enter_context(self._location.writing())
            repeating = [FILE, *(f"{VIOLATIONS}.list.element.{name}" for name in ("column", "rule"))]
            self._writer = parquet_writer(
                sink, table.schema, use_dictionary=repeating, use_deprecated_int96_timestamps=as_int96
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


def _for_spark(rows: pa.Table, original: ParquetDecoder) -> tuple[pa.Table, bool]:
    """The rows with their INT96 times in a form that Spark reads, and whether that is INT96 itself.

    pyarrow would write nanoseconds, which Spark refuses. It can write INT96 only for all times or for none,
    and reads INT96 outside 1678..2261 wrongly. In those cases the times become microseconds in UTC.
    """
    columns = list(original.footer.schema)
    has_other_times = any(column.logical_type.type == "TIMESTAMP" for column in columns)
    if original.int96_unit == "ns":
        return rows, not has_other_times
    for field in original.int96_fields:
        is_int96 = (columns[leaf].physical_type == "INT96" for leaf in original.leaves[field])
        type = with_leaves(rows.field(field).type, partial(_in_utc, is_int96))
        rows = rows.set_column(field, rows.field(field).with_type(type), rows[field].cast(type))
    return rows, False


def _in_utc(is_int96: Iterator[bool], leaf: pa.DataType) -> pa.DataType:
    return pa.timestamp("us", "UTC") if next(is_int96) else leaf


def read_verdicts(location: Location) -> Iterator[tuple[Indices, Array]]:
    """The numbers of a file's quarantined rows, and whether each was repaired, in batches."""
    with open_source(location) as source, storage_errors("read", location):
        file = pq.ParquetFile(source.for_pyarrow(), pre_buffer=False)
        yield from map(verdicts_in, file.iter_batches(columns=[ROW, REPAIRED], use_threads=False))


def stored_rows(location: Location) -> int:
    with open_source(location) as source, storage_errors("read", location):
        return int(pq.read_metadata(source.for_pyarrow()).num_rows)


@contextmanager
def quarantine_at(
    location: Location | None, original: ParquetDecoder | None = None
) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """What takes the bad rows of one part. Without a location they are not kept."""
    if location is None:
        yield lambda rows: None
    else:
        with QuarantineWriter(location, original) as writer:
            yield writer.write
