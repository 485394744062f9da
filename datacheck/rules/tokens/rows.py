"""The rows in which several lists can be compared element by element."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array, Column, Columns, Indices
from datacheck.columns.lists import elements_of, sum_lists
from datacheck.records import record
from datacheck.rules.base import Marks, Rule
from datacheck.rules.binding import Binding
from datacheck.rules.lengths import SameLength
from datacheck.schema.tokens import TokenColumn, is_list_of_numbers


class Aligned:
    """The rows that have no null, and one length, in all the named columns. Other rules tell of the rest.

    Its own rows and items are numbered without those others. On sound data nothing is copied.
    """

    def __init__(self, columns: Columns, names: Sequence[str]) -> None:
        first = columns[names[0]]
        self.offsets: Array = first.offsets[0]
        self.values: dict[str, Array] = {name: columns[name].values for name in names}
        self._rows: Indices | None = None
        self._items: Indices | None = None
        if all(_fits(columns[name], self.offsets) for name in names):
            return
        is_comparable = np.ones(first.rows, bool)
        for name in names:
            is_comparable &= is_whole(columns[name]) & (columns[name].lengths() == first.lengths())
        self._rows = np.flatnonzero(is_comparable)
        self._items, self.offsets = elements_of(first.offsets[0], self._rows)
        for name in names:
            self.values[name] = self.values[name][elements_of(columns[name].offsets[0], self._rows)[0]]

    def rows_of(self, items: Indices) -> Indices:
        rows: Indices = np.searchsorted(self.offsets, items.astype(self.offsets.dtype), side="right") - 1
        return rows

    def filled(self) -> tuple[Indices, Indices, Indices]:
        """The rows that are not empty, with their first and their last items."""
        starts, stops = self.offsets[:-1], self.offsets[1:]
        rows = (stops > starts).nonzero()[0]
        return (
            (rows, starts, stops - 1) if len(rows) == len(starts) else (rows, starts[rows], stops[rows] - 1)
        )

    def attends(self, mask: str | None, rows: Indices) -> Array:
        """Whether each of these rows has an attended token. They may repeat."""
        if mask is None or not len(rows):
            return np.ones(len(rows), bool)
        return (sum_lists(self.values[mask] != 0, self.offsets) > 0)[rows]

    def stored_rows(self, rows: Indices) -> Indices:
        return rows if self._rows is None else self._rows[rows]

    def stored_items(self, items: Indices) -> Indices:
        """In the first of the columns."""
        return items if self._items is None else self._items[items]


def _fits(column: Column, offsets: Array) -> bool:
    own = column.offsets[0]
    has_nulls = column.valid[0] is not None or column.valid[1] is not None
    return not has_nulls and (own is offsets or bool((own == offsets).all()))


def is_whole(column: Column) -> Array:
    """For each row, whether it is a list without a null."""
    rows, elements = column.valid
    whole = np.ones(column.rows, bool) if rows is None else rows
    return whole if elements is None else whole & (sum_lists(~elements, column.offsets[0]) == 0)


def is_known(ids: Array, known: range | None) -> Array:
    """An id outside its vocabulary is told as that, and as nothing else."""
    if known is None:
        return ids == ids  # NaN is no id.
    return (ids >= known.start) & (ids < known.stop)


@record
class TokenRule(Rule):
    """It abstains on a row where a list that it reads has a null or another length."""

    ids: str
    mask: str | None

    @property
    def lists(self) -> tuple[str, ...]:
        """The columns that it compares, its own first."""
        names = (self.column,) if self.ids == self.column else (self.column, self.ids)
        return names if self.mask is None or self.mask == self.column else (*names, self.mask)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.lists

    def aligned(self, columns: Columns) -> Aligned:
        return Aligned(columns, self.lists)

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        return super().texts(marks, columns) if self.depth else pa.nulls(len(marks.rows), pa.string())


def follow(column: Binding, key: str, name: str) -> TokenColumn | None:
    """Bind a column that has an element for each token of another. None if they cannot be compared."""
    if not column.has_structure:
        return None
    if column.shape.depth != 1 or (column.has_values and not is_list_of_numbers(column.shape)):
        column.wrong_type(f"`{key}` needs a list of numbers")
    elif ids := column.list_named(name):
        column.add(SameLength, "length_mismatch", 0, f"as long as {name}", other=name)
        if is_list_of_numbers(ids):
            return column.tokens[name] if column.has_values else None
        if not pa.types.is_null(ids.type):
            column.wrong_type(f"`{key}` needs {name!r} to be a list of numbers too")
    return None
