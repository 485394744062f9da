"""Callers' frames: seen as Arrow tables, and given back in their own types.

A frame's library is recognised among the modules already loaded, so none is imported just to ask.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

import numpy as np
import pyarrow as pa

from datacheck.columns.arrow import columns_of, take_rows
from datacheck.columns.column import Array, Indices
from datacheck.columns.shape import Shape
from datacheck.errors import UsageError
from datacheck.inputs.part import Batch, Part
from datacheck.parquet.decoder import rows_in_a_batch
from datacheck.schema.declaration import Declaration

if TYPE_CHECKING:
    from datacheck.inputs.resident.frames import ResidentFrame

Rename = Callable[[str, list[str]], str]  # a column's name beside the added ones, given all of the frame's

CONVERSION_ERRORS = pa.ArrowException, OverflowError, TypeError, ValueError


class TablePart(Part):
    """An Arrow table. Each of its groups is one batch."""

    def __init__(self, table: pa.Table) -> None:
        step = rows_in_a_batch(len(table), table.nbytes)
        self.pieces = [piece for piece in table.to_batches(step) if len(piece)]
        self.schema, self.rows, self.group_rows = table.schema, len(table), list(map(len, self.pieces))
        self._first_rows = list(accumulate(self.group_rows, initial=0))

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        piece, rows = self.pieces[group], range(*self._first_rows[group : group + 2])
        yield Batch(rows, columns_of(piece.column, shapes), partial(take_rows, piece))


class Frame(Protocol):
    """On the host. One that lies on a GPU is a `ResidentFrame`."""

    def columns(self) -> pa.Schema:
        """Its names and types."""

    def to_arrow(self, declarations: Sequence[Declaration] = (), *, all_columns: bool = True) -> pa.Table:
        """Every column in its place. Without `all_columns`, one that is not declared may hold only nulls."""

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        """The rows under `keep`. `rows` has them from `to_arrow`, repaired in the `changed` columns."""

    def rejected(self, rows: Indices, reasons: pa.Table, rename: Rename) -> Any:
        """These rows as they were, with the columns of `reasons` added."""


def is_a(data: Any, module: str, *kinds: str) -> bool:
    """Without importing the module, which is loaded already if the answer is yes."""
    classes = (getattr(sys.modules.get(module), kind, None) for kind in kinds)
    return isinstance(data, tuple(each for each in classes if isinstance(each, type)))


def as_frame(data: Any) -> Frame | ResidentFrame | None:
    if is_a(data, "polars", "DataFrame", "LazyFrame"):
        return _Polars(data)
    if is_a(data, "pandas", "DataFrame"):
        return _Pandas(data)
    if is_a(data, "cudf", "DataFrame"):
        if not cudf_exports_columns():
            return _Cudf(data)
        from datacheck.inputs.resident.cudf import CudfFrame

        return CudfFrame(data)
    if is_a(data, "polars", "Series") or is_a(data, "pandas", "Series") or isinstance(data, pa.ChunkedArray):
        raise UsageError("A single column has no name to look up in the schema. Pass a frame.")
    if offers_device_array(data):
        return _of_device_array(data)
    return _Arrow(data) if hasattr(data, "__arrow_c_stream__") else None


def cudf_exports_columns() -> bool:
    """Whether the cuDF that is loaded offers Arrow's device interface, as early ones do not."""
    return hasattr(getattr(sys.modules.get("pylibcudf"), "Column", None), "__arrow_c_device_array__")


def offers_device_array(data: Any) -> bool:
    """pyarrow's own objects offer it for host memory too."""
    is_plain_arrow = isinstance(data, pa.RecordBatch | pa.Array) and data.is_cpu
    return hasattr(data, "__arrow_c_device_array__") and not is_plain_arrow


def _of_device_array(data: Any) -> Frame | ResidentFrame:
    from datacheck.inputs.resident.interface import export

    if (given := export(data)) is None:
        return _Arrow(data)
    from datacheck.inputs.resident.frames import ResidentFrame

    return ResidentFrame.of(given)


def lies_on_a_gpu(frame: Frame | ResidentFrame) -> TypeGuard[ResidentFrame]:
    return is_a(frame, "datacheck.inputs.resident.frames", "ResidentFrame")


class _Arrow:
    def __init__(self, data: Any) -> None:
        self._is_batch = isinstance(data, pa.RecordBatch)
        self._table = data if isinstance(data, pa.Table) else pa.table(data)

    def columns(self) -> pa.Schema:
        return self._table.schema

    def to_arrow(self, declarations: Sequence[Declaration] = (), *, all_columns: bool = True) -> pa.Table:
        return self._table

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        return self._own_type(rows)

    def rejected(self, rows: Indices, reasons: pa.Table, rename: Rename) -> Any:
        table, numbers, start, pieces = self._table, rows, 0, []
        for batch in table.to_batches():
            first, last = np.searchsorted(numbers, [start, start + len(batch)])
            pieces += [take_rows(batch, numbers[first:last] - start)] if first < last else []
            start += len(batch)
        fields = [field.with_name(rename(field.name, table.column_names)) for field in table.schema]
        columns = pa.Table.from_batches(pieces, table.schema).columns
        return self._own_type(
            pa.table([*columns, *reasons.columns], schema=pa.schema([*fields, *reasons.schema]))
        )

    def _own_type(self, table: pa.Table) -> Any:
        return (
            pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
            if self._is_batch
            else table
        )


class _Polars:
    def __init__(self, data: Any) -> None:
        self._polars = sys.modules["polars"]
        self._is_lazy = isinstance(data, self._polars.LazyFrame)
        self._frame = data.collect() if self._is_lazy else data

    def columns(self) -> pa.Schema:
        return self._frame.head(0).to_arrow().schema

    def to_arrow(self, declarations: Sequence[Declaration] = (), *, all_columns: bool = True) -> pa.Table:
        return _convert(
            self._frame.columns,
            len(self._frame),
            _needed_by(declarations, all_columns),
            lambda at: self._frame.to_series(at).to_arrow(),
        )

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        frame = self._frame.filter(self._polars.Series(keep))
        return self._own_type(
            frame.with_columns(
                self._polars.Series(frame.columns[at], rows[at]).cast(frame.dtypes[at]) for at in changed
            )
        )

    def rejected(self, rows: Indices, reasons: pa.Table, rename: Rename) -> Any:
        frame = self._frame[rows].rename(lambda name: rename(name, self._frame.columns))
        return self._own_type(frame.hstack(self._polars.DataFrame(reasons)))

    def _own_type(self, frame: Any) -> Any:
        return frame.lazy() if self._is_lazy else frame


class _Pandas:
    def __init__(self, data: Any) -> None:
        self._frame, self._names = data, list(map(str, data.columns))
        self._objects: dict[int, pa.Array] = {}  # the columns of Python objects, once converted

    def columns(self) -> pa.Schema:
        def type_of(at: int) -> pa.DataType:
            series = self._frame.iloc[:, at]
            try:  # Only its values tell whether a column of objects holds lists.
                return (self._column(at, ()) if series.dtype == object else pa.array(series.head(0))).type
            except CONVERSION_ERRORS:  # which matters only if the column is declared
                return pa.null()

        return pa.schema((name, type_of(at)) for at, name in enumerate(self._names))

    def to_arrow(self, declarations: Sequence[Declaration] = (), *, all_columns: bool = True) -> pa.Table:
        is_needed = _needed_by(declarations, all_columns)
        return _convert(self._names, len(self._frame), is_needed, lambda at: self._column(at, declarations))

    def _column(self, at: int, declarations: Sequence[Declaration]) -> pa.Array:
        if at in self._objects:
            return self._objects[at]
        series = self._frame.iloc[:, at]
        array = from_pandas(series, is_nullable(self._names[at], declarations))
        if series.dtype == object:
            self._objects[at] = array
        return array

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        frame = self._frame.iloc[np.flatnonzero(keep)].copy()
        for at in changed:
            frame.isetitem(at, self._like(rows[at], frame.dtypes.iloc[at]).set_axis(frame.index))
        return frame

    def _like(self, column: pa.ChunkedArray, dtype: Any) -> Any:
        if hasattr(dtype, "__from_arrow__"):
            return sys.modules["pandas"].Series(dtype.__from_arrow__(column))
        return column.to_pandas(integer_object_nulls=True).astype(
            "category" if dtype == "category" else dtype
        )

    def rejected(self, rows: Indices, reasons: pa.Table, rename: Rename) -> Any:
        names = list(self._frame.columns)
        frame = self._frame.iloc[rows].rename(columns=lambda name: rename(name, names))
        added = reasons.to_pandas(integer_object_nulls=True)
        return frame.assign(**{name: added[name].set_axis(frame.index) for name in added})


class _Cudf(_Arrow):
    """Of a cuDF without the device interface. It goes through host memory."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.to_arrow(preserve_index=False))
        self._frame = data

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        return self._indexed(rows, np.flatnonzero(keep))

    def rejected(self, rows: Indices, reasons: pa.Table, rename: Rename) -> Any:
        return self._indexed(super().rejected(rows, reasons, rename), rows)

    def _indexed(self, table: pa.Table, rows: Array) -> Any:
        frame = type(self._frame).from_arrow(table.replace_schema_metadata())
        frame.index = self._frame.index.take(rows)
        return frame


def _convert(
    names: list[str], rows: int, is_needed: Callable[[str], bool], column: Callable[[int], pa.Array]
) -> pa.Table:
    """Only what is needed is converted: another column may be large, or hold objects that Arrow cannot."""
    arrays = []
    for at, name in enumerate(names):
        try:
            arrays.append(column(at) if is_needed(name) else pa.nulls(rows))
        except CONVERSION_ERRORS as error:
            raise UsageError(f"The column {name!r} cannot be converted to Arrow: {error}") from None
    return pa.table(arrays, names=names)


def _needed_by(declarations: Sequence[Declaration], all_columns: bool) -> Callable[[str], bool]:
    return lambda name: all_columns or any(each.may_read(name) for each in declarations)


def is_nullable(name: str, declarations: Sequence[Declaration]) -> bool:
    return any((spec := each.column(name)) and spec.nullable for each in declarations)


def from_pandas(series: Any, nullable: bool) -> pa.Array:
    """pandas spells a missing value as NaN, so this decides which NaNs are nulls."""
    if series.dtype == object:  # a NaN that stands for a missing cell is a null; one in a list is not
        return pa.array(series, mask=series.isna().to_numpy(), from_pandas=False)
    # A NumPy float column has no other null, but its NaNs count as nulls only where nulls are declared.
    is_numpy_float = isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"
    return pa.array(series, from_pandas=nullable or not is_numpy_float)
