"""`sorted`, `unique_elements` and `disjoint_from`. They pass over nulls, NaN and declared padding."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.arrays import to_numpy
from datacheck.columns.column import Array, Column, Columns, Indices
from datacheck.columns.lists import ancestors, elements_of
from datacheck.columns.shape import stored_type
from datacheck.errors import SchemaError
from datacheck.records import record
from datacheck.rules import twins
from datacheck.rules.base import Marks
from datacheck.rules.binding import Binding, missing_column
from datacheck.rules.evidence import Evidence, Sign, count_signs, span_of
from datacheck.rules.padding import Padding, is_padding, padding_passed_over
from datacheck.rules.resting import RestingRule
from datacheck.rules.sql.comparing import compare, of_one_family
from datacheck.rules.sql.numbers import alike, extent, holding
from datacheck.rules.sql.vectors import Sort, Vector, both, of_values, sample_row


class _Elements(NamedTuple):
    """Those that are judged."""

    offsets: Array
    values: Vector
    items: Indices | None  # their places among the stored values; None if none was passed over

    def stored(self, places: Indices) -> Indices:
        return places if self.items is None else self.items[places]


def _elements(column: Column, type: pa.DataType, padding: Padding | None, offsets: Array) -> _Elements:
    values, is_kept = of_values(column.values, type), column.valid[-1]
    if padding is not None:
        is_kept = both(is_kept, ~is_padding(column, padding))
    if values.sort is Sort.FLOAT:
        is_kept = both(is_kept, ~np.isnan(values.values))
    if is_kept is None or is_kept.all():
        return _Elements(offsets, values, None)
    items = np.flatnonzero(is_kept)
    return _Elements(np.searchsorted(items, offsets), values.take(items), items)


def _by_row(column: Column) -> Array:
    """The offsets that split the values among the rows."""
    offsets = column.offsets[0] if column.depth else np.arange(column.rows + 1)
    for inner in column.offsets[1:]:
        offsets = inner[offsets]
    return offsets


def _codes(*sides: Vector) -> list[Array]:
    """Integers of one type, which are equal exactly where the values are."""
    vectors = of_one_family("a comparison", sides)
    cuts = np.cumsum([len(each) for each in vectors])[:-1]
    if vectors[0].sort is Sort.TEXT:
        texts = pa.concat_arrays([each.values for each in vectors])
        return np.split(to_numpy(pc.dictionary_encode(texts).indices), cuts)
    has_floats = any(each.sort is Sort.FLOAT for each in vectors)
    integers = (each for each in vectors if each.sort is not Sort.FLOAT and not each.scale)
    would_round = has_floats and any(max(map(abs, extent(each.values))) > 2**53 for each in integers)
    arrays = [each.values for each in (vectors if would_round or not cuts.size else alike(vectors))]
    if has_floats and not would_round:
        bits = [(each.astype(np.float64) + 0.0).view(np.uint64) for each in arrays]  # -0.0 becomes 0.0
        return [each ^ (each >> 32) for each in bits]  # The low bits of most floats are alike.
    if len({each.dtype for each in arrays}) == 1 and arrays[0].dtype != object:
        return arrays
    dtype = object if would_round else holding(*(bound for each in arrays for bound in extent(each)))
    arrays = [each.astype(dtype, copy=False) for each in arrays]
    if dtype is not object:
        return arrays
    return np.split(np.unique(np.concatenate(arrays), return_inverse=True)[1], cuts)


@record
class ElementRule(RestingRule):
    type: pa.DataType
    padding: Padding | None

    @abstractmethod
    def _breaking(self, own: _Elements, columns: Columns) -> Indices:
        """The ascending places, among the judged elements, of those that break it."""

    def _signs(self, own: _Elements, places: Indices, lists: Indices) -> dict[Sign, Array]:
        return {}

    def _own(self, column: Column) -> _Elements:
        return _elements(column, self.type, self.padding, column.offsets[-1])

    def offenders(self, columns: Columns) -> Indices:
        column = columns[self.column]
        own = self._own(column)
        items = own.stored(self._breaking(own, columns))
        judged: Indices = items[self.judges(ancestors(column, items, self.depth), columns)]
        return judged

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        column, items = columns[self.column], self.all_marked(marks, columns)
        own = self._own(column)
        places = items if own.items is None else np.searchsorted(own.items, items)
        lists = np.searchsorted(own.offsets, places.astype(own.offsets.dtype), side="right") - 1
        is_number = isinstance(column.values, np.ndarray)
        numbers = column.values[items] if is_number else np.empty(0)
        span = span_of(numbers) if np.isfinite(numbers).all() else None
        return Evidence(span=span, signs=count_signs(self._signs(own, places, lists)))


@record
class Sorted(ElementRule):
    """Marks an element that belongs before the one before it in its innermost list."""

    is_descending: bool

    def _breaking(self, own: _Elements, columns: Columns) -> Indices:
        return _steps(own, ">" if self.is_descending else "<")

    def _signs(self, own: _Elements, places: Indices, lists: Indices) -> dict[Sign, Array]:
        broken = np.unique(lists)
        items, offsets = elements_of(own.offsets, broken)
        rightly = _steps(_Elements(offsets, own.values.take(items), None), "<" if self.is_descending else ">")
        has_right_step = np.diff(np.searchsorted(rightly, offsets)) > 0
        return {Sign.REVERSED: ~has_right_step[np.searchsorted(broken, lists)]}


def _steps(own: _Elements, sign: str) -> Indices:
    """The elements that compare so with the one before them in their list."""
    values = own.values
    is_step = np.zeros(len(values) + 1, bool)
    if len(values) > 1:
        later, earlier = replace(values, values=values.values[1:]), replace(values, values=values.values[:-1])
        is_step[1:-1] = compare(sign, later, earlier).values
    is_step[own.offsets] = False
    return is_step.nonzero()[0]


@record
class UniqueElements(ElementRule):
    """Marks an element that equals an earlier one of its innermost list."""

    def _breaking(self, own: _Elements, columns: Columns) -> Indices:
        return twins.repeats(own.offsets, *_codes(own.values))

    def _signs(self, own: _Elements, places: Indices, lists: Indices) -> dict[Sign, Array]:
        return {
            Sign.BESIDE_ITS_TWIN: compare("=", own.values.take(places), own.values.take(places - 1)).values
        }


@record
class Disjoint(ElementRule):
    """Marks a value that `other` holds too, anywhere in the same row."""

    other: str
    other_type: pa.DataType
    other_padding: Padding | None

    @property
    def reads(self) -> tuple[str, ...]:
        return self.column, self.other

    def _own(self, column: Column) -> _Elements:
        return _elements(column, self.type, self.padding, _by_row(column))

    def _breaking(self, own: _Elements, columns: Columns) -> Indices:
        column = columns[self.other]
        if not column.depth:
            scalars = replace(of_values(column.values, self.other_type), valid=column.valid[0])
            same = compare("=", own.values, scalars.repeated(np.diff(own.offsets)))
            return np.flatnonzero(same.values if same.valid is None else same.values & same.valid)
        other = _elements(column, self.other_type, self.other_padding, _by_row(column))
        ours, theirs = _codes(own.values, other.values)
        return twins.shared(own.offsets, ours, other.offsets, theirs)

    def _signs(self, own: _Elements, places: Indices, lists: Indices) -> dict[Sign, Array]:
        starts, stops = own.offsets[lists], own.offsets[lists + 1]
        return {Sign.AT_END: (places == stops - 1) & (places > starts)}


def bind(column: Binding) -> None:
    spec, shape = column.spec, column.shape
    if not (spec.sorted or spec.unique_elements or spec.disjoint_from) or not column.has_values:
        return
    own = of_values(sample_row(shape).values, shape.type)
    if own.sort is Sort.OPAQUE or (not shape.depth and (spec.sorted or spec.unique_elements)):
        key = "sorted" if spec.sorted else "unique_elements" if spec.unique_elements else "disjoint_from"
        column.wrong_type(f"`{key}` needs a list of numbers, texts or times")
        return
    keys = {"type": shape.type, "padding": padding_passed_over(column.declarations, shape)}
    if spec.sorted:
        is_descending = spec.sorted == "descending"
        column.add(
            Sorted, "unsorted", shape.depth, f"{spec.sorted} order", is_descending=is_descending, **keys
        )
    if spec.unique_elements:
        column.add(UniqueElements, "repeated_element", shape.depth, "no element twice", **keys)
    if spec.disjoint_from:
        _bind_disjoint(column, spec.disjoint_from, own, keys)


def _bind_disjoint(column: Binding, name: str, own: Vector, keys: dict[str, object]) -> None:
    if name == column.shape.name:
        raise SchemaError(f"{column.source}: columns.{name}.disjoint_from: it must name another column.")
    if (other := column.shapes.get(name)) is None:
        column.findings.append(
            missing_column(name, column.shapes, f", which {column.shape.name!r} refers to,")
        )
        return
    if pa.types.is_null(other.type):
        return
    try:
        of_one_family("disjoint_from", [own, of_values(sample_row(other).values, other.type)])
    except ValueError:
        column.wrong_type(f"`disjoint_from` compares it with {name!r}, which is {stored_type(other)}")
        return
    padding = padding_passed_over(column.declarations, other)
    keys = keys | {"other": name, "other_type": other.type, "other_padding": padding}
    column.add(Disjoint, "shared_element", column.shape.depth, f"nothing that is in {name}", **keys)
