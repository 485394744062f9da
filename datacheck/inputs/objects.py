"""Data in memory that is read piece by piece, and never collected: data sets, lazy frames and streams."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from datacheck.errors import UsageError
from datacheck.inputs.frames import is_a, offers_device_array
from datacheck.inputs.stream import Stream
from datacheck.records import record
from datacheck.storage.trouble import storage_errors

_ROWS_AT_ONCE = 1_000  # as `datasets` writes them; a row of tokens is large


@record
class Streamed:
    """One DATA. Unless it `is_repeatable`, a second reading may give other rows, or none."""

    name: str | None
    batches: Callable[[], Iterator[pa.RecordBatch]]
    is_repeatable: bool = False

    def stream(self) -> Stream:
        batches = filter(len, self.batches())
        if (first := next(batches, None)) is None:
            return Stream(pa.schema([]), 0, iter(()))
        return Stream(first.schema, len(first), (_as(first.schema, each) for each in chain([first], batches)))


def as_streams(data: Any) -> list[Streamed] | None:
    """None if it is not of these kinds."""
    if is_a(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        return [_of_datasets(split, str(name)) for name, split in data.items()]
    if is_a(data, "datasets", "Dataset", "IterableDataset"):
        return [_of_datasets(data, None)]
    if is_a(data, "pyarrow.dataset", "Dataset"):
        return [Streamed(None, partial(data.to_batches, batch_readahead=1, fragment_readahead=1), True)]
    if is_a(data, "polars", "LazyFrame"):
        return [Streamed(None, lambda: _of_tables(frame.to_arrow() for frame in data.collect_batches()))]
    is_whole = isinstance(data, pa.Table | pa.RecordBatch | pa.ChunkedArray) or any(
        is_a(data, library, "DataFrame", "Series") for library in ("polars", "pandas", "cudf")
    )
    if hasattr(data, "__arrow_c_stream__") and not (is_whole or offers_device_array(data)):
        return [Streamed(None, lambda: iter(pa.RecordBatchReader.from_stream(data)))]
    return None


def _of_datasets(data: Any, name: str | None) -> Streamed:
    """Its `iter` follows the indices that `filter`, `select` and `shuffle` leave over the stored rows."""
    return Streamed(
        name,
        lambda: _of_tables(data.with_format("arrow").iter(_ROWS_AT_ONCE)),
        is_a(data, "datasets", "Dataset"),
    )


def _of_tables(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    return (batch for table in tables for batch in table.combine_chunks().to_batches())


def _as(schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    if not batch.schema.equals(schema):
        raise UsageError("The columns change from one batch to the next. Give them types, as by `features`.")
    return batch


def spooled(data: Streamed, file: Path) -> Streamed:
    """The same rows from a file, for a run that has to read them more than once."""
    stream = data.stream()
    with storage_errors("write", file):
        writer = pa.ipc.new_stream(str(file), stream.schema)
    with writer:
        for batch in stream.batches:
            with storage_errors("write", file):
                writer.write(batch)
    return Streamed(data.name, lambda: iter(pa.ipc.open_stream(pa.OSFile(str(file)))), True)


def peeked(data: Streamed) -> tuple[pa.Schema, Streamed]:
    """Its columns, and the same DATA with no row used up."""
    stream = data.stream()
    return stream.schema, data if data.is_repeatable else Streamed(data.name, lambda: stream.batches)
