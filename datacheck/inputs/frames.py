"""Callers' frames: seen as Arrow tables, and given back in their own types.

A frame's library is recognised among the modules already loaded, so none is imported just to ask.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from datacheck.columns.arrow import take_rows
from datacheck.columns.column import Array
from datacheck.errors import UsageError
from datacheck.output.quarantine import ROW, free_name
from datacheck.schema.conditions import parse_condition
from datacheck.schema.declaration import Declaration, is_pattern


class Frame(Protocol):
    def columns(self) -> pa.Schema:
        """Names and types, as far as they are known without converting."""

    def to_arrow(self, declarations: Sequence[Declaration] = (), *, all_columns: bool = True) -> pa.Table:
        """Every column in its place. Without `all_columns`, one that is not declared may hold only nulls."""

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        """The rows under `keep`. `rows` has them from `to_arrow`, repaired in the `changed` columns."""

    def rejected(self, reasons: pa.Table) -> Any:
        """The rows that `reasons` numbers, as they were, with its columns added."""


def as_frame(data: Any) -> Frame | None:
    def is_a(module: str, *kinds: str) -> bool:
        return module in sys.modules and isinstance(
            data, tuple(getattr(sys.modules[module], kind) for kind in kinds)
        )

    if is_a("polars", "DataFrame", "LazyFrame"):
        return _Polars(data)
    if is_a("pandas", "DataFrame"):
        return _Pandas(data)
    if is_a("cudf", "DataFrame"):
        return _Cudf(data)
    if is_a("polars", "Series") or is_a("pandas", "Series") or isinstance(data, pa.ChunkedArray):
        raise UsageError("A single column has no name to look up in the schema. Pass a frame.")
    return _Arrow(data) if hasattr(data, "__arrow_c_stream__") else None


class _Arrow:
    def __init__(self, data: Any) -> None:
        self._is_batch = isinstance(data, pa.RecordBatch)
        self._table = (
            pa.Table.from_batches([data])
            if self._is_batch
            else data
            if isinstance(data, pa.Table)
            else pa.table(data)
        )

    def columns(self) -> pa.Schema:
        return self._table.schema

    def to_arrow(self, declarations: Sequence[Declaration] = (), *, all_columns: bool = True) -> pa.Table:
        return self._table

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        return self._own_type(rows)

    def rejected(self, reasons: pa.Table) -> Any:
        table, numbers, start, pieces = self._table, reasons[ROW].to_numpy(), 0, []
        for batch in table.to_batches():
            first, last = np.searchsorted(numbers, [start, start + len(batch)])
            pieces += [take_rows(batch, numbers[first:last] - start)] if first < last else []
            start += len(batch)
        fields = [field.with_name(free_name(field.name, table.column_names)) for field in table.schema]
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
            declarations,
            all_columns,
            lambda at: self._frame.to_series(at).to_arrow(),
        )

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        frame = self._frame.filter(self._polars.Series(keep))
        return self._own_type(
            frame.with_columns(
                self._polars.Series(frame.columns[at], rows[at]).cast(frame.dtypes[at]) for at in changed
            )
        )

    def rejected(self, reasons: pa.Table) -> Any:
        frame = self._frame[reasons[ROW].to_numpy()].rename(lambda name: free_name(name, self._frame.columns))
        return self._own_type(frame.hstack(self._polars.DataFrame(reasons)))

    def _own_type(self, frame: Any) -> Any:
        return frame.lazy() if self._is_lazy else frame


class _Pandas:
    def __init__(self, data: Any) -> None:
        self._frame = data

    def columns(self) -> pa.Schema:
        return _Pandas(self._frame.head(0)).to_arrow().schema

    def to_arrow(self, declarations: Sequence[Declaration] = (), *, all_columns: bool = True) -> pa.Table:
        names = list(map(str, self._frame.columns))

        def column(at: int) -> pa.Array:
            series = self._frame.iloc[:, at]
            if series.dtype == object:  # a NaN that stands for a missing cell is a null; one in a list is not
                return pa.array(series, mask=series.isna().to_numpy(), from_pandas=False)
            # A float column has no null but NaN. It counts as one only where nulls are declared.
            nullable = any((spec := each.column(names[at])) and spec.nullable for each in declarations)
            return pa.array(
                series,
                from_pandas=nullable or series.dtype.kind != "f" or not isinstance(series.dtype, np.dtype),
            )

        return _convert(names, len(self._frame), declarations, all_columns, column)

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

    def rejected(self, reasons: pa.Table) -> Any:
        names = list(self._frame.columns)
        frame = self._frame.iloc[reasons[ROW].to_numpy()].rename(columns=lambda name: free_name(name, names))
        added = reasons.to_pandas(integer_object_nulls=True)
        return frame.assign(**{name: added[name].set_axis(frame.index) for name in added})


class _Cudf(_Arrow):
    """Through host memory, which keeps one meaning for every type."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.to_arrow(preserve_index=False))
        self._frame = data

    def kept(self, keep: Array, rows: pa.Table, changed: Sequence[int]) -> Any:
        return self._indexed(rows, np.flatnonzero(keep))

    def rejected(self, reasons: pa.Table) -> Any:
        return self._indexed(super().rejected(reasons), reasons[ROW].to_numpy())

    def _indexed(self, table: pa.Table, rows: Array) -> Any:
        frame = type(self._frame).from_arrow(table.replace_schema_metadata())
        frame.index = self._frame.index.take(rows)
        return frame


def _convert(
    names: list[str], rows: int, declarations: Sequence[Declaration], all_columns: bool, column: Any
) -> pa.Table:
    """Only what is needed is converted: another column may be large, or hold objects that Arrow cannot."""
    all_columns = all_columns or any(each.deferred for each in declarations)
    read = _names_read(declarations)
    others = [key for key in read if "." in key or is_pattern(key)]
    arrays = []
    for at, name in enumerate(names):
        needed = all_columns or name in read or any(_may_reach(key, name) for key in others)
        try:
            arrays.append(column(at) if needed else pa.nulls(rows))
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise UsageError(f"The column {name!r} cannot be converted to Arrow: {error}") from None
    return pa.table(arrays, names=names)


def _may_reach(key: str, name: str) -> bool:
    """Whether a declared name or pattern could mean this column, or a field within it."""
    literal = re.split(r"[*?[]", key)[0]
    return literal.startswith(f"{name}.") or (is_pattern(key) and name.startswith(literal))


def _names_read(declarations: Sequence[Declaration]) -> set[str]:
    names: set[str] = set()
    for declaration in declarations:
        keys = *declaration.names, *declaration.patterns
        names.update(keys, *(parse_condition(sql).columns() for sql in declaration.checks.values()))
        names.update(*(check.columns for check in declaration.foreign_checks.values()))
        for spec in filter(None, map(declaration.column, declaration.standalone_keys)):
            names.update(
                filter(
                    None, [spec.same_length_as, *(part.of for part in (spec.lengths, spec.offsets) if part)]
                )
            )
    return names
