"""One Parquet file, opened for decoding in bounded batches."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck import limits
from datacheck.columns.arrays import to_numpy
from datacheck.columns.arrow import flatten, take_rows
from datacheck.columns.column import Array, Indices
from datacheck.columns.shape import is_list, plain, shapes_of
from datacheck.errors import RetryableError
from datacheck.memory import Memory
from datacheck.parquet.guards import check_chunks, chunk_range
from datacheck.parquet.pages import refuse_huge_pages
from datacheck.parquet.row_sizes import LeafChunk, RowSizes, runs_within
from datacheck.storage import Source
from datacheck.storage.trouble import storage_errors

_MOST_BATCH_ROWS = 1 << 18  # a bad row costs memory of its own, however narrow it is
_LONE_FIELD_DIVISOR = 4  # a field that is decoded alone comes in smaller batches, which stay in the cache

CHANGED = "it changed while it was being read"
_TIMESTAMP = pa.timestamp("ns").id


class Unreadable(Exception):
    """The file is damaged, which is a finding and not an error of the run."""


@contextmanager
def decoding(source: Source) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise RetryableError(f"Out of memory while decoding {source.location}. Try fewer threads.") from None
    except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            with storage_errors("read", source.location):
                raise
        raise Unreadable(" ".join(str(error).split())[:300]) from None


class ParquetDecoder:
    def __init__(
        self, source: Source, footer: pq.FileMetaData | None = None, memory: Memory | None = None
    ) -> None:
        """`footer` stands in for the file's own."""
        self.source, self.memory = source, memory or Memory()
        self.int96_unit = "ns"
        self.int96_fields: list[int] = []  # the top-level fields that hold such times
        with decoding(source):
            reader = self._reader(source, footer)
            self.footer: pq.FileMetaData = reader.metadata
            self.schema: pa.Schema = reader.schema_arrow
            self.names: list[str] = self.schema.names
            # The file's own total can contradict its row groups, and it is those that readers return.
            self.group_rows: list[int] = [
                self.footer.row_group(g).num_rows for g in range(self.footer.num_row_groups)
            ]
        if min(self.group_rows, default=0) < 0:
            raise Unreadable("a row group has a negative number of rows")
        self.rows = sum(self.group_rows)
        self.leaves = _leaves_of(self.schema, self.footer.num_columns)
        self._batch_rows: dict[int, int] = {}
        self._batch_divisor = 1
        self._checked_reader: pq.ParquetReader | None = None  # of a view whose chunks are known to be safe
        if any(type.id == _TIMESTAMP or type.num_fields for type in self.schema.types):
            self._choose_int96_unit()

    def _choose_int96_unit(self) -> None:
        """Nanoseconds lose no digit, but Spark's times outside 1678..2261 would wrap; 9999-12-31 is usual.

        Beside other times, microseconds are also chosen where they lose nothing, for the quarantine's sake.
        """
        columns = list(self.footer.schema)
        is_int96 = [column.physical_type == "INT96" for column in columns]
        self.int96_fields = [
            at for at, leaves in enumerate(self.leaves) if any(is_int96[leaf] for leaf in leaves)
        ]
        if not self.int96_fields:
            return
        has_other_times = any(column.logical_type.type == "TIMESTAMP" for column in columns)
        fits = self._all_times("us", lambda ticks: np.abs(ticks) < 2**63 // 1000)
        needs_microseconds = not fits or (
            has_other_times and self._all_times("ns", lambda ticks: ticks % 1000 == 0)
        )
        self.int96_unit = "us" if needs_microseconds else "ns"
        self.schema = self._reader(self.source, self.footer).schema_arrow

    def _all_times(self, unit: str, holds: Callable[[Array], Array]) -> bool:
        """Whether something holds for every INT96 time, when it is read in this unit."""
        self.int96_unit = unit
        with suppress(Unreadable):  # which matters only if those columns are needed
            for group in range(len(self.group_rows)):
                for batch in self.batches(group, self.int96_fields):
                    for shape in shapes_of(batch.schema):
                        if shape.type == pa.timestamp(unit):
                            times = flatten(batch[shape.field], shape.path).values.drop_null()
                            if not holds(to_numpy(times.view(pa.int64()))).all():
                                return False
        return True

    def selecting(self, names: Mapping[int, str]) -> ParquetDecoder:
        """The same file with only these top-level fields, which ascend, under new names."""
        view = copy.copy(self)
        view.schema = pa.schema(pa.field(name, self.schema.field(at).type) for at, name in names.items())
        view.names, view.leaves, view._batch_rows = (
            list(names.values()),
            [self.leaves[at] for at in names],
            {},
        )
        view.int96_fields = [new for new, at in enumerate(names) if at in self.int96_fields]
        return view

    @contextmanager
    def fetching(self, group: int, fields: Iterable[int]) -> Iterator[ParquetDecoder]:
        """The same file, for a caller that is about to read these top-level fields of a row group."""
        with self.source.fetching(lambda: list(map(chunk_range, self.chunks(group, fields)))) as source:
            view = copy.copy(self)
            view.source = source
            yield view

    def chunks(self, group: int, fields: Iterable[int]) -> list[pq.ColumnChunkMetaData]:
        """What the footer says of these top-level fields in a row group."""
        leaves = [leaf for field in fields for leaf in self.leaves[field]]
        with decoding(self.source):
            if leaves and not self._checked_reader:
                check_chunks(self.footer, group, leaves, self.source.size)
            return list(map(self.footer.row_group(group).column, leaves))

    def batch_rows(self, group: int) -> int:
        """For rows of the usual size. All columns count, so batches end alike whichever are decoded."""
        if group not in self._batch_rows:
            try:
                size = sum(leaf.usual_bytes for leaf in self._leaf_chunks(group, range(len(self.schema))))
                rows = rows_in_a_batch(self.group_rows[group], size * self._batch_divisor, self.memory)
            except Unreadable:  # which matters only if that column is decoded
                rows = 1 << 12
            self._batch_rows[group] = rows
        return self._batch_rows[group]

    def batches(
        self, group: int, fields: Iterable[int], *, threads: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Decode these top-level fields, given in ascending order."""
        fields, rows, claimed = list(fields), 0, self.group_rows[group]
        miscounted = f"a column of row group {group} does not have the {claimed:,} rows that the footer says"
        leaves = [leaf for field in fields for leaf in self.leaves[field]]
        with self.fetching(group, fields) as file, decoding(file.source):
            for chunk in self.chunks(group, fields):
                refuse_huge_pages(file.source, chunk)
            reader = self._checked_reader or self._reader(file.source, self.footer)
            planned = file._batch_ends(group, fields)
            end = next(planned, 1)
            for batch in _in_step(reader.iter_batches(end, [group], leaves, threads), miscounted):
                if (rows := rows + batch.num_rows) > claimed:
                    break
                yield batch
                if rows >= end:  # pyarrow may hand one batch over in pieces
                    end = next(planned, rows + 1)
                    reader.set_batch_size(max(end - rows, 1))
        if rows != claimed:
            raise Unreadable(miscounted)

    def field_by_field(self, group: int, fields: list[int]) -> Iterator[Iterator[pa.RecordBatch]]:
        """The batches of each top-level field alone. Opening a reader takes long, so they share one."""
        self.chunks(group, fields)
        with self.fetching(group, fields) as file:
            with decoding(file.source):
                reader = self._reader(file.source, self.footer)
            for field in fields:
                alone = file.selecting({field: self.names[field]})
                alone._checked_reader, alone._batch_divisor = reader, _LONE_FIELD_DIVISOR
                yield alone.batches(group, [0])

    def row_sizes(self, group: int, fields: Iterable[int]) -> RowSizes:
        """Of these top-level fields, whose pages may be read for it."""
        leaves, harmless = self._leaf_chunks(group, fields), 2 * self.memory.batch_bytes
        uneven = [leaf.chunk for leaf in leaves if leaf.most_uneven_bytes > harmless]
        with self.source.fetching(lambda: list(map(chunk_range, uneven))) as source:
            return RowSizes(source, leaves, self.group_rows[group], harmless)

    def _leaf_chunks(self, group: int, fields: Iterable[int]) -> list[LeafChunk]:
        fields = list(fields)
        columns = (self.footer.schema.column(leaf) for field in fields for leaf in self.leaves[field])
        return list(map(LeafChunk, columns, self.chunks(group, fields)))

    def _batch_ends(self, group: int, fields: list[int]) -> Iterator[int]:
        """A batch of the usual number of rows is divided where its rows are far larger than usual."""
        sizes, step, most = self.row_sizes(group, fields), self.batch_rows(group), self.memory.batch_bytes
        for start in range(0, self.group_rows[group], step):
            end = min(start + step, self.group_rows[group])
            if sizes.between(np.array([start]), np.array([end]))[0] <= 1.5 * most:
                yield end
                continue
            each = sizes.of(np.arange(start, end))
            largest = sum(self.group_rows[:group]) + start + int(each.argmax())
            self.memory.refuse_row(self.source.location, largest, each.max())
            yield from (start + np.cumsum(runs_within(each, most))).tolist()

    def _reader(self, source: Source, footer: pq.FileMetaData | None) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        reader.open(
            source.for_pyarrow(),
            metadata=footer,
            buffer_size=self._buffer_bytes(footer),  # without it a whole column chunk is read at once
            pre_buffer=False,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
            coerce_int96_timestamp_unit=self.int96_unit,
        )
        return reader

    def _buffer_bytes(self, footer: pq.FileMetaData | None) -> int:
        """For each column that is decoded."""
        columns = footer.num_columns if footer else 1
        return max(1 << 12, min(1 << 18, self.memory.batch_bytes // max(columns, 1)))


def _in_step(batches: Iterator[pa.RecordBatch], miscounted: str) -> Iterator[pa.RecordBatch]:
    """A column with too few rows must get the same error beside others as when decoded alone."""
    try:
        yield from batches
    except pa.ArrowInvalid as error:
        if "columns do not have the same size" in str(error):
            raise Unreadable(miscounted) from None
        raise


def rows_in_a_batch(rows: int, decoded_bytes: int, memory: Memory | None = None) -> int:
    return min(max(1, rows * (memory or Memory()).batch_bytes // max(decoded_bytes, 1)), _MOST_BATCH_ROWS)


class RowPicker:
    """Takes rows, in ascending order, from batches that are decoded only when first needed."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches = batches
        self._batch: pa.RecordBatch | None = None
        self._end = 0

    def take(self, rows: Indices) -> pa.RecordBatch:
        pieces = []
        while len(rows):
            while self._batch is None or rows[0] >= self._end:
                self._batch = next(self._batches)
                self._end += self._batch.num_rows
            here = int(np.searchsorted(rows, self._end))
            pieces.append(take_rows(self._batch, rows[:here] - (self._end - self._batch.num_rows)))
            rows = rows[here:]
        return pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)


def _leaves_of(schema: pa.Schema, total: int) -> list[range]:
    """For each top-level field, the indices of the Parquet columns that store it."""

    def count(type: pa.DataType) -> int:
        type = plain(type)
        nested = is_list(type) or pa.types.is_struct(type)
        return sum(count(type.field(index).type) for index in range(type.num_fields)) if nested else 1

    if total == len(schema):
        return [range(leaf, leaf + 1) for leaf in range(total)]
    leaves: list[range] = []
    for type in schema.types:
        start = leaves[-1].stop if leaves else 0
        leaves.append(range(start, start + count(type)))
    return leaves


def identity(source: Source) -> str:
    """Changes when the file does: its size, its times or ETag, and its footer."""
    tail = source.read(max(0, source.size - 8), 8)
    length = min(int.from_bytes(tail[:4], "little") + 8, source.size, 64 * limits.MIB)
    return f"{source.stamp}-{hashlib.sha256(source.read(source.size - length, length)).hexdigest()}"
