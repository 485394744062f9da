"""One row group of a Parquet part, as batches for the judge."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial

import pyarrow as pa

from datacheck.columns.arrow import columns_of, take_rows
from datacheck.columns.column import Array, Indices
from datacheck.columns.shape import Shape
from datacheck.inputs.part import Batch
from datacheck.parquet.decoder import ParquetDecoder, RowPicker, decoding
from datacheck.parquet.row_sizes import RowSizes
from datacheck.records import record

Fields = dict[int, pa.Array]  # top-level fields by their index

# Gives the fields that are not at hand, of some rows of the group that were found among so many.
TakeOthers = Callable[[Indices, int], Fields]


def stored_fields(file: ParquetDecoder, shapes: Collection[Shape]) -> list[int]:
    """The top-level fields that hold these columns. A partition's columns have none."""
    return sorted({shape.field for shape in shapes if shape.field < len(file.names)})


@record
class RowGroup:
    file: ParquetDecoder
    number: int
    rows: range  # their numbers in the part
    schema: pa.Schema  # the part's, which has the partition's columns too
    constants: Mapping[str, pa.Scalar]  # the values of those
    has_idle_threads: bool
    _sizes: dict[tuple[int, ...], RowSizes] = field(default_factory=dict)

    def batches(self, shapes: Collection[Shape], others: TakeOthers | None = None) -> Iterator[Batch]:
        """All rows, decoded. The other fields are decoded only if a row has to be set aside."""
        fields, start = stored_fields(self.file, shapes), 0
        others = others or self.picking(self.fields_besides(fields))
        for stored in self._decode(fields):
            span = self.rows[start : start + len(stored)]
            yield self.batch(shapes, dict(zip(fields, stored.columns, strict=True)), others, span)
            start += len(stored)

    def batch(
        self,
        shapes: Collection[Shape],
        fields: Fields,
        others: TakeOthers,
        span: range,
        picked: Indices | None = None,
    ) -> Batch:
        """`fields` hold the rows of `span`, or only the `picked` ones. Both are numbered in the part."""
        size = len(span if picked is None else picked)

        def whole_rows(places: Indices) -> pa.RecordBatch:
            whole = dict(fields)
            if fields and len(places) < size:
                stored = pa.record_batch(list(fields.values()), names=[""] * len(fields))
                whole = dict(zip(fields, take_rows(stored, places).columns, strict=True))
            numbers = places + span.start if picked is None else picked[places]
            whole |= others(numbers - self.rows.start, len(span))
            arrays = [self._field(whole, len(places), index) for index in range(len(self.schema))]
            return pa.record_batch(arrays, schema=self.schema)

        def unread_bytes(places: Indices) -> Array:
            numbers = places + span.start if picked is None else picked[places]
            return self._sizes_of(tuple(self.fields_besides(fields))).of(numbers - self.rows.start)

        # pyarrow lets a damaged dictionary array have indices past its end, which shows only here.
        with decoding(self.file.source):
            columns = columns_of(partial(self._field, fields, size), shapes)
        return Batch(span, columns, whole_rows, picked=picked, unread_bytes=unread_bytes)

    def _sizes_of(self, fields: tuple[int, ...]) -> RowSizes:
        if fields not in self._sizes:
            self._sizes[fields] = self.file.row_sizes(self.number, fields)
        return self._sizes[fields]

    def fields_besides(self, fields: Collection[int]) -> list[int]:
        return sorted(set(range(len(self.file.names))).difference(fields))

    def picking(self, fields: Sequence[int]) -> TakeOthers:
        """Takes rows from these fields by decoding them, as far as is needed."""
        picker = RowPicker(self._decode(fields))
        return lambda rows, among: dict(zip(fields, picker.take(rows).columns, strict=True)) if fields else {}

    def _decode(self, fields: Sequence[int]) -> Iterator[pa.RecordBatch]:
        threads = self.has_idle_threads and len(self.rows) > 4 * self.file.batch_rows(self.number)
        yield from self.file.batches(self.number, fields, threads=threads)

    def _field(self, stored: Fields, rows: int, index: int) -> pa.Array:
        if index in stored:
            return stored[index]
        return pa.repeat(self.constants[self.schema.field(index).name], rows)
