"""Comparisons, three-valued logic, and choosing among values."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.arrays import from_numpy, to_numpy
from datacheck.columns.column import Array
from datacheck.rules.sql.numbers import alike, as_number, extent, floats, holding
from datacheck.rules.sql.vectors import MOMENTS, NUMBERS, Sort, Vector, both, misfit, null_as, rows_of

_TESTS = {
    "=": (operator.eq, "equal"),
    "!=": (operator.ne, "not_equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}


def of_one_family(what: str, values: Sequence[Vector]) -> list[Vector]:
    sorts = {each.sort for each in values} - {Sort.NULL}
    if Sort.OPAQUE in sorts or not (len(sorts) <= 1 or sorts <= NUMBERS or sorts <= MOMENTS):
        raise misfit(what, *{each.sort: each for each in values}.values())
    values = [null_as(each, min(sorts, default=Sort.NULL)) for each in values]
    if len(sorts) > 1 and sorts <= NUMBERS:
        return [as_number(each, what) for each in values]
    if sorts == {Sort.TEXT} and len({each.values.type for each in values}) > 1:
        return [replace(each, values=each.values.cast(pa.large_binary())) for each in values]
    return [replace(each, sort=Sort.TIMESTAMP) for each in values] if sorts == MOMENTS else values


def compare(sign: str, left: Vector, right: Vector) -> Vector:
    left, right = of_one_family(sign, [left, right])
    (test, kernel), valid = _TESTS[sign], both(left.valid, right.valid)
    if left.sort is Sort.LIST:
        raise misfit(sign, left, right)
    if left.sort is Sort.TEXT:
        rows = rows_of([left, right])
        sides = [each.values if len(each) == rows else each.values[0] for each in (left, right)]
        return Vector(Sort.BOOL, to_numpy(getattr(pc, kernel)(*sides)), valid)
    if left.sort is not right.sort and not (left.scale or right.scale):
        holds = _integers_with_floats(sign, left, right)
    else:
        a, b = (each.values for each in alike([left, right]))
        holds = test(_narrowed(a, b.dtype), _narrowed(b, a.dtype))
    for side in left, right:
        if sign == "!=" and side.sort is Sort.FLOAT:
            holds &= ~np.isnan(side.values)
    return Vector(Sort.BOOL, holds, valid)


def _narrowed(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """One integer in its column's type, so that NumPy need not widen the column."""
    is_one_integer = len(values) == 1 and dtype.kind in "iu" and values.dtype.kind in "iu"
    fits = is_one_integer and np.iinfo(dtype.name).min <= int(values[0]) <= np.iinfo(dtype.name).max
    return values.astype(dtype) if fits else values


def _integers_with_floats(sign: str, left: Vector, right: Vector) -> Array:
    test = _TESTS[sign][0]
    exact, real = (left, right) if right.sort is Sort.FLOAT else (right, left)
    largest = max(map(abs, extent(exact.values)))
    dtype = real.values.dtype if largest <= 2 ** np.finfo(real.values.dtype).nmant else np.float64
    a, b = floats(left, dtype), floats(right, dtype)
    holds = test(a, b)
    if largest > 2**53:  # Such integers may have been rounded into a tie, which Python settles exactly.
        ties = np.flatnonzero(a == b)
        sides = (np.broadcast_to(each.values, len(holds))[ties].astype(object) for each in (left, right))
        holds[ties] = test(*sides)
    return holds


def among(value: Vector, choices: Sequence[Vector]) -> Vector | None:
    """IN by one lookup, where the choices are constants of the value's own sort."""
    is_plain = all(
        each.is_constant and each.valid is None and (each.sort, each.scale) == (value.sort, value.scale)
        for each in choices
    )
    if not is_plain or value.sort not in (Sort.TEXT, Sort.EXACT) or len(choices) < 3:
        return None
    if value.sort is Sort.TEXT:
        members = pa.concat_arrays([each.values.cast(value.values.type) for each in choices])
        return Vector(Sort.BOOL, to_numpy(pc.is_in(value.values, members)), value.valid)
    if value.values.dtype == object or len(choices) < 24:  # NumPy compares a few numbers sooner
        return None
    held = np.iinfo(value.values.dtype)
    numbers = [number for each in choices if held.min <= (number := int(each.values[0])) <= held.max]
    found = pc.is_in(from_numpy(value.values), from_numpy(np.array(numbers, held.dtype)))
    return Vector(Sort.BOOL, to_numpy(found), value.valid)


def truth(value: Vector, what: str) -> Vector:
    if value.sort is Sort.BOOL:
        return value
    value = as_number(value, what)
    return Vector(Sort.BOOL, value.values != 0, value.valid)


def is_true(value: Vector) -> Array:
    return both(truth(value, "a condition").values, value.valid)


def negation(value: Vector) -> Vector:
    if value.sort not in (Sort.BOOL, Sort.NULL):
        raise misfit("NOT", value)
    return Vector(Sort.BOOL, ~value.values, value.valid)


def connect(word: str, left: Vector, right: Vector) -> Vector:
    """AND or OR. One side may decide it though the other is null."""
    left, right = truth(left, word), truth(right, word)
    values = left.values & right.values if word == "AND" else left.values | right.values
    if (valid := both(left.valid, right.valid)) is not None:
        for side in left, right:
            valid = valid | both(~side.values if word == "AND" else side.values, side.valid)
    return Vector(Sort.BOOL, values, valid)


def choose(what: str, takes_first: Array, first: Vector, second: Vector) -> Vector:
    first, second = of_one_family(what, [first, second])
    rows = rows_of([first, second, Vector(Sort.BOOL, takes_first)])
    takes_first = np.broadcast_to(takes_first, rows)
    has_nulls = first.valid is not None or second.valid is not None
    valid = np.where(takes_first, first.known(), second.known()) if has_nulls else None
    if first.elements is not None and second.elements is not None:
        return replace(_choose_lists(what, takes_first, first.spread(rows), second.spread(rows)), valid=valid)
    if first.sort is Sort.TEXT:
        sides = (each.spread(rows).values for each in (first, second))
        return Vector(Sort.TEXT, pc.if_else(from_numpy(takes_first), *sides), valid)
    first, second = alike([first, second])
    a, b = first.values, second.values
    if a.dtype != b.dtype:
        dtype = holding(*extent(a), *extent(b))
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    return Vector(first.sort, np.where(takes_first, a, b), valid, first.scale)


def _choose_lists(what: str, takes_first: Array, first: Vector, second: Vector) -> Vector:
    lengths = np.where(takes_first, np.diff(first.values), np.diff(second.values))
    is_first = np.repeat(takes_first, lengths)
    sides = []
    for lists, rows, places in (first, takes_first, is_first), (second, ~takes_first, ~is_first):
        kept = lists.take(np.flatnonzero(rows)).elements
        assert kept is not None
        nulls = Vector(Sort.NULL, np.zeros(len(places), bool), np.zeros(len(places), bool))
        filled = kept.take(np.maximum(np.cumsum(places) - 1, 0)) if len(kept) or not len(places) else nulls
        sides.append(filled)
    return Vector(Sort.LIST, np.append(0, np.cumsum(lengths)), elements=choose(what, is_first, *sides))


def case(*operands: Vector) -> Vector:
    result = operands[-1]
    for condition, value in reversed(list(zip(operands[:-1:2], operands[1::2], strict=True))):
        result = choose("CASE", is_true(condition), value, result)
    return result


def coalesce(*values: Vector) -> Vector:
    return reduce(lambda rest, value: choose("COALESCE", value.known(), value, rest), reversed(values))


def null_if(value: Vector, other: Vector) -> Vector:
    is_same = is_true(compare("=", value, other))
    if value.sort is other.sort is Sort.FLOAT:
        is_same = is_same | (np.isnan(value.values) & np.isnan(other.values) & other.known())
    return replace(value.spread(len(is_same)), valid=both(value.valid, ~is_same))


def extreme(name: str, *values: Vector) -> Vector:
    """LEAST or GREATEST. A null is passed over, and a NaN wins."""

    def better(a: Vector, b: Vector) -> Vector:
        wins = compare("<=" if name == "LEAST" else ">=", a, b).values
        if a.sort is Sort.FLOAT:
            wins = wins | np.isnan(a.values)
        return choose(name, both(wins if b.valid is None else wins | ~b.valid, a.valid), a, b)

    return reduce(better, values)
