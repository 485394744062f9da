"""cuDF's frames. They offer Arrow's device interface only through pylibcudf, a column at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array, Indices
from datacheck.columns.shape import is_list, number_type
from datacheck.inputs.resident.arrays import DeviceArray
from datacheck.inputs.resident.frames import ResidentColumn, ResidentFrame, sources_of
from datacheck.inputs.resident.interface import export
from datacheck.lazy import cached_property


class CudfColumn(ResidentColumn):
    """The export has a category's codes, no time zone and no field's name, so the type is the series' own."""

    def __init__(self, name: str, series: Any) -> None:
        self._name, self._series = name, series

    @cached_property
    def type(self) -> pa.DataType:
        return _type_of(self._series)

    @cached_property
    def array(self) -> DeviceArray:  # type: ignore[override]
        column, _ = self._series.to_pylibcudf()
        # libcudf exports a slice with the null mask and the list offsets of its whole column.
        given = export(column.copy() if _is_misread(column) else column)
        assert given is not None
        return DeviceArray.of(self._name, given)

    def take(self, rows: Indices | range) -> pa.Array:
        if holds_numbers(self.type) or not len(rows):
            return super().take(rows).cast(self.type)
        series = self._series
        taken = series.iloc[rows.start : rows.stop] if isinstance(rows, range) else series.take(rows)
        array = taken.to_arrow()
        # cuDF gives lists and structs the null type where all of them are null.
        return pa.nulls(len(array), self.type) if array.null_count == len(array) else array.cast(self.type)


def _type_of(series: Any) -> pa.DataType:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pa.from_numpy_dtype(dtype)
    if hasattr(dtype, "pyarrow_dtype"):
        return dtype.pyarrow_dtype
    type = dtype.to_arrow() if hasattr(dtype, "to_arrow") else series.iloc[:0].to_arrow().type
    # The codes of categories come in the narrowest type that holds those of the rows at hand.
    return pa.dictionary(pa.int32(), type.value_type, type.ordered) if pa.types.is_dictionary(type) else type


def holds_numbers(type: pa.DataType) -> bool:
    """Alone, or in lists of any depth."""
    return holds_numbers(type.field(0).type) if is_list(type) else number_type(type) is not None


def _is_misread(column: Any) -> bool:
    children = column.children()
    return bool(column.offset() and (column.null_count() or children)) or any(map(_is_misread, children))


class CudfFrame(ResidentFrame):
    """cuDF's own operations split it, so its rows keep their types and their index."""

    splits_on_device = True

    def __init__(self, frame: Any) -> None:
        self._frame, self._labels = frame, list(frame.columns)
        names = list(map(str, self._labels))
        super().__init__(names, [CudfColumn(str(label), frame[label]) for label in self._labels], len(frame))

    def kept(self, keep: Array, repaired: Indices, mended: Mapping[int, pa.Array]) -> Any:
        cudf, frame = sys.modules["cudf"], self._frame[keep]
        for at, values in mended.items():
            stored, patch = self._frame[self._labels[at]], cudf.Series.from_arrow(values)
            if not pa.types.is_dictionary(values.type):  # A repair may add a category.
                patch = patch.astype(stored.dtype)
            series = cudf.concat([stored, patch], ignore_index=True).take(sources_of(keep, repaired))
            _put(frame, self._labels[at], series)
        return frame

    def rejected(self, rows: Indices, reasons: pa.Table, rename: Callable[[str, list[str]], str]) -> Any:
        frame = self._frame.take(rows).rename(columns=lambda name: rename(name, self._labels))
        for name, values in zip(reasons.column_names, reasons.columns, strict=True):
            _put(frame, name, sys.modules["cudf"].Series.from_arrow(values.combine_chunks()))
        return frame


def _put(frame: Any, label: Any, series: Any) -> None:
    series.index = frame.index
    frame[label] = series
