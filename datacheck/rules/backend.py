"""The CPU backend: every rule as a few passes of NumPy, and the reference for what a rule means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Protocol

import numpy as np
import pyarrow as pa

from datacheck import rules
from datacheck.columns import compute as pc
from datacheck.columns.column import Array, Column, Columns, Indices
from datacheck.columns.lists import ancestors, elements_of, sum_lists
from datacheck.rules import Rule

_NONE: Indices = np.empty(0, np.int64)


class CpuBackend:
    name = "cpu"

    def locate(self, rules: Sequence[rules.Rule], columns: Columns) -> list[Marks]:
        found = []
        for rule in rules:
            if len(items := offenders(rule, columns)):
                rows = ancestors(columns[rule.column], items, rule.depth)
                first = np.append(True, rows[1:] != rows[:-1])
                found.append(Marks(rule, rows[first], items[first], len(items)))
        return found


@singledispatch
def offenders(rule: rules.Rule, columns: Columns) -> Indices:
    """The ascending indices of all items that break the rule."""
    raise NotImplementedError(type(rule).__name__)


def _marked(bad: Array, valid: Array | None) -> Indices:
    items = np.flatnonzero(bad)
    return items if valid is None else items[valid[items]]


@offenders.register
def _(rule: rules.NotNull, columns: Columns) -> Indices:
    valid = columns[rule.column].valid[rule.depth]
    return _NONE if valid is None else np.flatnonzero(~valid)


@offenders.register
def _(rule: rules.Finite, columns: Columns) -> Indices:
    column = columns[rule.column]
    finite = np.isfinite(column.values)
    return _NONE if finite.all() else _marked(~finite, column.valid[-1])


@offenders.register
def _(rule: rules.Whole, columns: Columns) -> Indices:
    column = columns[rule.column]
    return _marked(~_is_whole(column.values), column.valid[-1])


def _is_whole(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.isfinite(values) & (np.trunc(values) == values)


@offenders.register
def _(rule: rules.Within, columns: Columns) -> Indices:
    column = columns[rule.column]
    values = column.values
    bad = _outside(values, rule.low, rule.high)
    if rule.members is not None:
        with np.errstate(invalid="ignore"):
            keys = values.astype(np.int64 if rule.low < 0 else np.uint64, copy=False)
        bad |= ~rule.members.holds_bits(keys)
    items = _marked(bad, column.valid[-1])
    if values.dtype.kind == "f":
        counts = {"nan": lambda v: ~np.isnan(v), "not_finite": np.isfinite, "not_integer": _is_whole}
        items = items[counts[rule.ignores](values[items])]  # type: ignore[operator]
    if rule.allow:
        items = items[~np.isin(values[items], np.array(rule.allow, values.dtype))]
    return items


def _outside(values: Array, low: float, high: float) -> Array:
    if low == 0 <= high and values.dtype.kind != "f":
        # Seen as unsigned, a negative id is huge, so one pass checks both ends.
        return values.view(f"u{values.itemsize}") > high
    return (values < low) | (values > high)


@offenders.register
def _(rule: rules.KnownString, columns: Columns) -> Indices:
    column = columns[rule.column]
    known = rule.members.holds(column.values)
    if rule.allow:
        known = known | np.asarray(pc.is_in(column.values, pa.array(rule.allow, column.values.type)))
    return _marked(~known, column.valid[-1])


@offenders.register
def _(rule: rules.Length, columns: Columns) -> Indices:
    column = columns[rule.column]
    lengths = np.diff(column.offsets[rule.depth])
    return _marked((lengths < rule.low) | (lengths > rule.high), column.valid[rule.depth])


def is_padding(column: Column, padding: float | str) -> Array:
    if isinstance(padding, str):
        return np.asarray(pc.equal(column.values, pa.scalar(padding, column.values.type)).fill_null(False))
    equal = column.values == padding
    return equal if column.valid[-1] is None else equal & column.valid[-1]


@offenders.register
def _(rule: rules.EnoughIds, columns: Columns) -> Indices:
    column = columns[rule.column]
    ids = sum_lists(~is_padding(column, rule.padding), column.offsets[-1])
    return _marked(ids < rule.least, column.valid[rule.depth])


@offenders.register
def _(rule: rules.PaddingSide, columns: Columns) -> Indices:
    column = columns[rule.column]
    offsets, valid = column.offsets[-1], column.valid[-1]
    padding = is_padding(column, rule.padding)

    # Misplaced padding has a neighbour on its outer side that is not padding, which is quick to rule out.
    turns = np.zeros(len(padding) + 1, bool)
    (np.greater if rule.side == "right" else np.less)(padding[:-1], padding[1:], out=turns[1:-1])
    turns[offsets] = False
    suspects = np.unique(ancestors(column, np.flatnonzero(turns), column.depth, column.depth - 1))
    if not len(suspects):
        return _NONE

    items, bounds = elements_of(offsets, suspects)
    real = ~padding[items] if valid is None else ~padding[items] & valid[items]
    reals_before = np.append(0, np.cumsum(real))
    at_edge = reals_before[bounds[1:] if rule.side == "right" else bounds[:-1]]
    misplaced: Indices = items[padding[items] & (reals_before[:-1] != np.repeat(at_edge, np.diff(bounds)))]
    return misplaced


def _both_valid(ours: Array | None, theirs: Array | None) -> Array | None:
    return theirs if ours is None else ours if theirs is None else ours & theirs


@offenders.register
def _(rule: rules.SameLength, columns: Columns) -> Indices:
    ours, theirs = columns[rule.column], columns[rule.other]
    if all(np.array_equal(ours.offsets[d], theirs.offsets[d]) for d in range(rule.depth + 1)):
        return _NONE
    left = right = np.arange(ours.rows)
    for depth in range(rule.depth + 1):
        if depth:
            left = elements_of(ours.offsets[depth - 1], left)[0]
            right = elements_of(theirs.offsets[depth - 1], right)[0]
        keep = np.diff(ours.offsets[depth])[left] == np.diff(theirs.offsets[depth])[right]
        if depth == rule.depth:
            keep = ~keep
        for valid, items in (ours.valid[depth], left), (theirs.valid[depth], right):
            if valid is not None:
                keep &= valid[items]
        left, right = left[keep], right[keep]
    return left


def _comparable_rows(rule: rules.PairRule, columns: Columns) -> Array | None:
    """Rows with no null on either side, nor among the integers that describe the other column."""
    column = columns[rule.column]
    rows = _both_valid(column.valid[0], columns[rule.other].valid[0])
    if column.depth and (valid := column.valid[1]) is not None:
        rows = _both_valid(rows, sum_lists(~valid, column.offsets[0]) == 0)
    return rows


@offenders.register
def _(rule: rules.SumsToLength, columns: Columns) -> Indices:
    column, wanted = columns[rule.column], np.diff(columns[rule.other].offsets[0])
    if not column.depth:
        return _marked((column.values != wanted) & (column.values >= 0), _comparable_rows(rule, columns))
    # Capped just above the longest list, the terms cannot overflow and a wrong sum stays wrong.
    cap = min(int(wanted.max(initial=0)) + 1, np.iinfo(column.values.dtype).max)
    wrong = sum_lists(np.minimum(column.values, cap), column.offsets[0]) != wanted
    if wrong.any():
        wrong &= sum_lists(column.values < 0, column.offsets[0]) == 0
    return _marked(wrong, _comparable_rows(rule, columns))


def _edge_offsets(column: Column, *, last: bool) -> tuple[Array, Array]:
    """Each row's first or last offset, and whether it has any."""
    offsets = column.offsets[0]
    at = offsets[1:] - 1 if last else offsets[:-1]
    edges = column.values.take(at, mode="clip") if len(column.values) else np.zeros(column.rows, np.int64)
    return edges, offsets[1:] > offsets[:-1]


@offenders.register
def _(rule: rules.OffsetsStart, columns: Columns) -> Indices:
    first, filled = _edge_offsets(columns[rule.column], last=False)
    bad = np.where(filled, first != 0, np.diff(columns[rule.other].offsets[0]) > 0)
    return _marked(bad, _comparable_rows(rule, columns))


@offenders.register
def _(rule: rules.OffsetsEnd, columns: Columns) -> Indices:
    last, filled = _edge_offsets(columns[rule.column], last=True)
    lengths = np.diff(columns[rule.other].offsets[0])
    bad = filled & (last != lengths if rule.include_last else last > lengths)
    return _marked(bad, _comparable_rows(rule, columns))


def _in_comparable_rows(bad: Array, rule: rules.OffsetsRule, columns: Columns) -> Indices:
    items, rows = np.flatnonzero(bad), _comparable_rows(rule, columns)
    return items if rows is None else items[rows[ancestors(columns[rule.column], items, 1)]]


def _against_previous(column: Column, compare: np.ufunc) -> Array:
    """Compare each offset with the one before it in its row. There is one spare entry at the end."""
    result = np.zeros(len(column.values) + 1, bool)
    compare(column.values[1:], column.values[:-1], out=result[1:-1])
    result[column.offsets[0]] = False
    return result


@offenders.register
def _(rule: rules.OffsetsOrder, columns: Columns) -> Indices:
    return _in_comparable_rows(_against_previous(columns[rule.column], np.less), rule, columns)


@offenders.register
def _(rule: rules.EmptyBag, columns: Columns) -> Indices:
    column = columns[rule.column]
    empty = _against_previous(column, np.equal)[1:]
    if not rule.include_last:
        last, filled = _edge_offsets(column, last=True)
        empty[column.offsets[0][1:][filled & (last == np.diff(columns[rule.other].offsets[0]))] - 1] = True
    return _in_comparable_rows(empty, rule, columns)


@dataclass(frozen=True)
class Marks:
    """Where one rule is broken in one batch."""

    rule: Rule
    rows: Indices  # ascending, each once
    items: Indices  # for each row, the index of its first marked item among the batch's items at rule.depth
    count: int  # all marked items


class Backend(Protocol):
    """Safe to call from several threads at once."""

    name: str

    def locate(self, rules: Sequence[Rule], columns: Columns) -> list[Marks]:
        """The marks of each broken rule, in the rules' order. `Condition` rules are never passed."""
        ...
