"""From a backend's marks to what people read: a position, a value as text, and the elements around it."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from datacheck import rules
from datacheck.columns.arrays import from_numpy
from datacheck.columns.column import Array, Column, Columns, Indices
from datacheck.columns.lists import ancestors, lengths_at, sum_lists
from datacheck.columns.shape import is_text
from datacheck.rules.backend import Marks, is_padding

NO_POSITION = -1
_NEIGHBOURS = 6


def positions_of(marks: Marks, columns: Columns) -> Indices:
    """In the row's outermost list."""
    rule = marks.rule
    if isinstance(rule, rules.OffsetsStart | rules.OffsetsEnd):
        lengths = lengths_at(columns[rule.column], 0, marks.rows)
        return lengths - 1 if isinstance(rule, rules.OffsetsEnd) else np.where(lengths > 0, 0, NO_POSITION)
    if not rule.depth:
        return np.full(len(marks.rows), NO_POSITION)
    column = columns[rule.column]
    positions: Indices = ancestors(column, marks.items, rule.depth, up_to=1) - column.offsets[0][marks.rows]
    return positions


def texts_of(marks: Marks, columns: Columns) -> pa.Array:
    """The offending value, or for a rule on lengths the length. Null where there is neither."""
    rule, items = marks.rule, marks.items
    if isinstance(rule, rules.NotNull | rules.Condition):
        return pa.nulls(len(items), pa.string())
    column = columns[rule.column]
    if isinstance(rule, rules.Length | rules.SameLength):
        return _as_text(lengths_at(column, rule.depth, items))
    if isinstance(rule, rules.EnoughIds):
        return _as_text(sum_lists(~is_padding(column, rule.padding), column.offsets[-1])[items])
    if isinstance(rule, rules.SumsToLength) and column.depth:
        return _as_text(sum_lists(column.values, column.offsets[0])[items])
    if isinstance(rule, rules.OffsetsStart | rules.OffsetsEnd):
        positions = positions_of(marks, columns)
        return _values_as_text(column, column.offsets[0][items] + positions, positions == NO_POSITION)
    return _values_as_text(column, items)


def around(column: Column, row: int, position: int) -> tuple[tuple[str | None, ...], int]:
    """The elements near a position in a row's list, and the position of the first."""
    if column.depth != 1:
        return (), 0
    start, stop = map(int, column.offsets[0][row : row + 2])
    first = max(0, position - _NEIGHBOURS)
    items = np.arange(start + first, min(stop, start + first + 2 * _NEIGHBOURS + 1))
    nulls = None if column.valid[-1] is None else ~column.valid[-1][items]
    try:
        return tuple(text and text[:80] for text in _values_as_text(column, items, nulls).to_pylist()), first
    except pa.ArrowNotImplementedError:  # structs, say, which have no text form
        return (), 0


def _values_as_text(column: Column, items: Indices, nulls: Array | None = None) -> pa.Array:
    if not len(column.values):
        return pa.nulls(len(items), pa.string())
    if isinstance(column.values, np.ndarray):
        return _as_text(column.values.take(items, mode="clip"), nulls)
    values = column.values.take(from_numpy(items, nulls))
    try:
        return (values.cast(pa.large_binary()) if is_text(values.type) else values).cast(pa.string())
    except pa.ArrowInvalid:  # bytes that are no text
        return pa.array(
            [
                raw and raw.decode(errors="backslashreplace")
                for raw in values.cast(pa.large_binary()).to_pylist()
            ],
            pa.string(),
        )


def _as_text(numbers: Array, nulls: Array | None = None) -> pa.Array:
    return from_numpy(numbers, nulls).cast(pa.string())
