"""Rules on the lengths of lists: `length`, `same_length_as` and `lengths`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from datacheck.columns import numbers
from datacheck.columns.column import NO_ITEMS, Column, Columns, Indices
from datacheck.columns.lists import elements_of, lengths_at, sum_lists
from datacheck.columns.shape import type_name
from datacheck.columns.texts import numbers_as_text
from datacheck.records import record
from datacheck.rules.base import Marks, PairRule, Rule, marked
from datacheck.rules.binding import Binding, range_in_words
from datacheck.rules.evidence import Evidence, span_of
from datacheck.rules.values import Within

_NO_LIMIT = 2**63 - 1


@record
class Length(Rule):
    """Marks lists whose length is outside `low..high`. Each side is its own rule, as the reasons differ."""

    low: int = 0
    high: int = _NO_LIMIT

    def offenders(self, columns: Columns) -> Indices:
        column = columns[self.column]
        lengths = column.lengths(self.depth)
        return marked((lengths < self.low) | (lengths > self.high), column.valid[self.depth])

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        return numbers_as_text(lengths_at(columns[self.column], self.depth, marks.items))

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        if self.depth:
            return Evidence()
        lengths, rows = np.unique(lengths_at(columns[self.column], 0, marks.rows), return_counts=True)
        rows_by_length = Counter(dict(zip(lengths.tolist(), rows.tolist(), strict=True)))
        return Evidence(span_of(lengths), (self.low, self.high), lengths=rows_by_length)

    def joined(self, other: Rule) -> Rule:
        assert isinstance(other, Length)
        return replace(self, low=max(self.low, other.low), high=min(self.high, other.high))


@record
class SameLength(PairRule):
    """Marks lists whose length differs from that of the list in the same place in `other`.

    Below depth 0 it abstains inside lists whose lengths already differ.
    """

    def offenders(self, columns: Columns) -> Indices:
        ours, theirs = columns[self.column], columns[self.other]
        if ours.offsets[0] is theirs.offsets[0] and not self.depth:
            return NO_ITEMS
        if all(np.array_equal(ours.offsets[depth], theirs.offsets[depth]) for depth in range(self.depth + 1)):
            return NO_ITEMS
        # Walk down both columns in step, through the pairs of lists that are equally long.
        left = right = np.arange(ours.rows)
        for depth in range(self.depth + 1):
            if depth:
                left = elements_of(ours.offsets[depth - 1], left)[0]
                right = elements_of(theirs.offsets[depth - 1], right)[0]
            agree = ours.lengths(depth)[left] == theirs.lengths(depth)[right]
            keep = ~agree if depth == self.depth else agree
            for valid, items in (ours.valid[depth], left), (theirs.valid[depth], right):
                if valid is not None:
                    keep &= valid[items]
            left, right = left[keep], right[keep]
        return left

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        return numbers_as_text(lengths_at(columns[self.column], self.depth, marks.items))


@record
class SumsToLength(PairRule):
    """Marks rows whose integer, or the exact sum of whose list of integers, is not the length of `other`.

    It abstains on a row that holds a null or a negative number.
    """

    def offenders(self, columns: Columns) -> Indices:
        column, wanted = columns[self.column], columns[self.other].lengths()
        if not column.depth:
            return marked((column.values != wanted) & (column.values >= 0), self.comparable_rows(columns))
        # Capped just above the longest list, the terms cannot overflow and a wrong sum stays wrong.
        cap = min(int(wanted.max(initial=0)) + 1, np.iinfo(column.values.dtype).max)
        terms = np.minimum(column.values, cap) if column.values.max(initial=0) > cap else column.values
        is_wrong = sum_lists(terms, column.offsets[0]) != wanted
        if is_wrong.any():
            is_wrong &= sum_lists(column.values < 0, column.offsets[0]) == 0
        return marked(is_wrong, self.comparable_rows(columns))

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        column = columns[self.column]
        if not column.depth:
            return super().texts(marks, columns)
        return numbers_as_text(sum_lists(column.values, column.offsets[0])[marks.items])


@record
class SumsToTokens(PairRule):
    """As `SumsToLength`, where `other` has a mask: the lengths may count its padding or leave it out."""

    mask: str

    @property
    def reads(self) -> tuple[str, ...]:
        return self.column, self.other, self.mask

    @property
    def _with_padding(self) -> SumsToLength:
        return SumsToLength(self.column, self.reason, self.severity, 0, self.other)

    def offenders(self, columns: Columns) -> Indices:
        if not len(rows := self._with_padding.offenders(columns)):
            return rows
        mask = columns[self.mask]
        if mask.left_out is not None:  # A null mask attends to nothing, but these rows are cleared.
            rows = rows[~mask.left_out[rows]]
        is_attended = mask.values != 0 if mask.valid[1] is None else (mask.values != 0) & mask.valid[1]
        bounds = np.append(0, np.cumsum(sum_lists(is_attended, mask.offsets[0])))
        tokens = Column((bounds,), (None, None), range(bounds[-1]))  # Only their number is read.
        return np.intersect1d(rows, self._with_padding.offenders({**columns, self.other: tokens}))

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        return self._with_padding.texts(marks, columns)


def bind(column: Binding) -> None:
    if not column.has_structure:
        return
    _bind_limits(column)
    if column.spec.same_length_as not in (None, column.shape.name):
        _bind_same_length(column)
    if column.spec.lengths:
        _bind_lengths_of(column, column.spec.lengths.of)


def _bind_limits(column: Binding) -> None:
    levels = column.spec.length or ()
    if len(levels) > column.shape.depth:
        column.wrong_type(
            f"`length` needs {'a list' if len(levels) == 1 else f'{len(levels)} levels of lists'}"
        )
    for depth, level in enumerate(levels[: column.shape.depth]):
        words = f"length {range_in_words(level.min, level.max)}"
        if level.min:
            column.add(Length, "too_short", depth, words, low=min(level.min, _NO_LIMIT))
        if level.max is not None:
            column.add(Length, "too_long", depth, words, high=min(level.max, _NO_LIMIT))


def _bind_same_length(column: Binding) -> None:
    if not column.shape.depth:
        column.wrong_type("`same_length_as` needs a list")
    if other := column.list_named(column.spec.same_length_as):
        for depth in range(min(column.shape.depth, other.depth)):
            column.add(SameLength, "length_mismatch", depth, f"as long as {other.name}", other=other.name)


def _bind_lengths_of(column: Binding, name: str | None) -> None:
    shape = column.shape
    if not pa.types.is_integer(shape.type) or shape.depth > 1:
        column.wrong_type("`lengths` needs integers, or a list of them")
        return
    low, high = numbers.bounds_in(np.dtype(type_name(shape.type)), 0, None)
    column.add(Within, "negative_length", shape.depth, "0 or more", low=low, high=high)
    if other := column.list_named(name):
        words = f"{'sums to' if shape.depth else 'equals'} the length of {other.name}"
        if (ids := column.tokens.get(other.name)) and ids.mask:
            words += ", with or without its padding"
            column.add(SumsToTokens, "length_mismatch", 0, words, other=other.name, mask=ids.mask)
        else:
            column.add(SumsToLength, "length_mismatch", 0, words, other=other.name)
