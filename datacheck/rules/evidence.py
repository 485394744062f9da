"""Gathering, while a batch is at hand, the signs that later tell one cause from another."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa

from datacheck import rules
from datacheck.check.result import Evidence
from datacheck.columns import compute as pc
from datacheck.columns.arrays import from_numpy
from datacheck.columns.column import Array, Column, Columns, Indices
from datacheck.columns.lists import ancestors, elements_of, lengths_at, sum_lists
from datacheck.rules.backend import Marks, offenders

TEXT_SIGN = "text "  # followed by the string that all offenders of a batch are
_LONGEST_PADDING = 32


def gather(marks: Marks, columns: Columns) -> Evidence:
    rule = marks.rule
    if isinstance(rule, rules.Within | rules.Finite | rules.Whole | rules.KnownString):
        # Marks name only each row's first offender.
        items = marks.items if marks.count == len(marks.items) else offenders(rule, columns)
        column = columns[rule.column]
        return (
            _of_strings(column, items)
            if isinstance(rule, rules.KnownString)
            else _of_numbers(rule, column, items)
        )
    if isinstance(rule, rules.Length) and rule.depth == 0:
        lengths, rows = np.unique(lengths_at(columns[rule.column], 0, marks.rows), return_counts=True)
        counted = Counter(dict(zip(lengths.tolist(), rows.tolist(), strict=True)))
        return Evidence(_span(lengths), (rule.low, rule.high), lengths=counted)
    if isinstance(rule, rules.OffsetsRule):
        return _of_offsets(rule, columns, marks.rows)
    return Evidence()


def _span(numbers: Array) -> tuple[float, float] | None:
    return (numbers.min().item(), numbers.max().item()) if len(numbers) else None


def _count(**signs: Array) -> Counter[str]:
    return +Counter({sign: int(np.count_nonzero(shown)) for sign, shown in signs.items()})


def _of_numbers(rule: rules.Rule, column: Column, items: Indices) -> Evidence:
    values, signs = column.values[items], Counter[str]()
    if values.dtype.kind == "f":
        signs = _count(nan=np.isnan(values), minus_infinity=np.isneginf(values), infinite=np.isinf(values))
        values = values[np.isfinite(values)]
    elif values.dtype.kind == "i":
        # An int32 may have been widened since.
        signs = _count(smallest_integer=np.isin(values, [np.iinfo(values.dtype).min, -(2**31)]))
    signs += _count(negative=values < 0)
    if not isinstance(rule, rules.Within):
        return Evidence(signs=signs)
    is_bounded = np.isfinite([float(rule.low), float(rule.high)]).all() and rule.low <= rule.high
    limits = (rule.low, rule.high) if is_bounded and not rule.members else None
    return Evidence(_span(values), limits, signs + _at_ends(column, items))


def _of_strings(column: Column, items: Indices) -> Evidence:
    signs = _at_ends(column, items)
    if signs:
        values = column.values.take(from_numpy(items)).cast(pa.large_binary())
        first = values[0].as_py()
        if len(first) <= _LONGEST_PADDING and first.isascii() and pc.all(pc.equal(values, values[0])).as_py():
            signs[TEXT_SIGN + first.decode()] = len(items)
    return Evidence(signs=signs)


def _at_ends(column: Column, items: Indices) -> Counter[str]:
    """Offenders at the end of a list fill it from some place on, without a gap."""
    if not column.depth:
        return Counter()
    lists = ancestors(column, items, column.depth, column.depth - 1)
    rank, offsets = np.arange(len(items)), column.offsets[-1]
    before, after = rank - np.searchsorted(lists, lists), np.searchsorted(lists, lists, "right") - rank
    return _count(at_start=items - before == offsets[lists], at_end=items + after == offsets[lists + 1])


def _of_offsets(rule: rules.OffsetsRule, columns: Columns, rows: Indices) -> Evidence:
    column, lengths = columns[rule.column], lengths_at(columns[rule.other], 0, rows)
    items, bounds = elements_of(column.offsets[0], rows)
    if not len(items):
        return Evidence()
    offsets, filled = column.values[items], bounds[1:] > bounds[:-1]
    last = offsets.take(bounds[1:] - 1, mode="clip")
    # A last offset that is no closing one falls short of the length; a closing one equals it.
    other_convention = filled & (last < lengths if rule.include_last else last == lengths)
    return Evidence(
        signs=_count(
            other_convention=other_convention, lengths=filled & (sum_lists(offsets, bounds) == lengths)
        )
    )
