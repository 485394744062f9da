"""Functions of lists, and working on lists element by element."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from datacheck.columns import compute as pc
from datacheck.columns.arrays import to_numpy
from datacheck.columns.column import Array
from datacheck.columns.lists import runs_of
from datacheck.rules.sql.comparing import compare, is_true
from datacheck.rules.sql.numbers import as_number, extent, holding
from datacheck.rules.sql.vectors import Sort, Vector, both, misfit, null_as, rows_of


def _opened(lists: Vector, what: str) -> tuple[Array, Vector]:
    lists = null_as(lists, Sort.LIST)
    if lists.elements is None:
        raise misfit(what, lists)
    return lists.values, lists.elements


def _reduced(function: np.ufunc, values: Array, offsets: Array, dtype: np.dtype[np.generic] | type) -> Array:
    """Zero for an empty list."""
    is_filled = offsets[1:] > offsets[:-1]
    result = np.zeros(len(is_filled), dtype)
    result[is_filled] = function.reduceat(values, offsets[:-1][is_filled], dtype=dtype)
    return result


def _any(flags: Array, offsets: Array) -> Array:
    return _reduced(np.logical_or, flags, offsets, bool)


def _side_by_side(left: Vector, right: Vector) -> tuple[Array, list[Vector], Array]:
    """Offsets, the elements of both sides, and where two lists differ in length. A scalar is repeated."""
    rows = rows_of([left, right])
    sides = [left.spread(rows), right.spread(rows)]
    lengths = [np.diff(each.values) for each in sides if each.sort is Sort.LIST]
    differs = lengths[0] != lengths[-1]
    counts = np.where(differs, 0, lengths[0])
    elements = []
    for given, each in zip((left, right), sides, strict=True):
        if each.elements is None:
            is_one = len(given) == 1 and len(lengths) == 1 and given.is_constant
            elements.append(given if is_one else each.take(np.repeat(np.arange(rows), counts)))
        elif differs.any():
            elements.append(each.elements.take(runs_of(each.values[:-1], counts)[0]))
        else:
            elements.append(each.elements)
    return np.append(0, np.cumsum(counts)), elements, differs


def elementwise(function: Callable[[Vector, Vector], Vector], left: Vector, right: Vector) -> Vector:
    """Apply a function of two values at any depth of lists."""
    if Sort.LIST not in (left.sort, right.sort):
        return function(left, right)
    offsets, elements, differs = _side_by_side(left, right)
    valid = both(*(each.valid if each.sort is Sort.LIST else None for each in (left, right)))
    if np.any(both(differs, valid)):
        raise ValueError("it pairs the elements of two lists that differ in length")
    return Vector(Sort.LIST, offsets, valid, elements=elementwise(function, *elements))


def equal(left: Vector, right: Vector) -> Vector:
    """Of whole lists. Within them, a null equals a null."""
    if not left.sort is right.sort is Sort.LIST:
        return compare("=", left, right)
    offsets, (a, b), differs = _side_by_side(left, right)
    is_same = is_true(equal(a, b)) | (~a.known() & ~b.known())
    return Vector(Sort.BOOL, ~differs & ~_any(~is_same, offsets), both(left.valid, right.valid))


def length(lists: Vector) -> Vector:
    return Vector(Sort.EXACT, np.diff(_opened(lists, "ARRAY_LENGTH")[0]), lists.valid)


def contains(lists: Vector, item: Vector) -> Vector:
    _opened(lists, "ARRAY_CONTAINS")
    if item.sort is Sort.LIST:
        raise misfit("ARRAY_CONTAINS", lists, item)
    offsets, (elements, sought), _ = _side_by_side(null_as(lists, Sort.LIST), item)
    found = is_true(compare("=", elements, sought))
    if sought.valid is not None:
        found = found | (~elements.known() & ~sought.known())
    return Vector(Sort.BOOL, _any(found, offsets), lists.valid)


def total(lists: Vector) -> Vector:
    """Of each innermost list."""
    offsets, elements = _opened(lists, "ARRAY_SUM")
    if elements.sort is Sort.LIST:
        return replace(lists, elements=total(elements))
    elements = elements if elements.sort is Sort.INTERVAL else as_number(elements, "ARRAY_SUM")
    values = elements.values if elements.valid is None else np.where(elements.valid, elements.values, 0)
    if elements.sort is Sort.FLOAT:
        sums = _reduced(np.add, values, offsets, np.float64).astype(values.dtype)
    else:
        longest = int(np.diff(offsets).max(initial=1))
        dtype = holding(*(bound * longest for bound in extent(values)))
        sums = _reduced(np.add, values.astype(object) if dtype is object else values, offsets, dtype)
    return Vector(elements.sort, sums, lists.valid, elements.scale)


def bound(name: str, lists: Vector) -> Vector:
    """ARRAY_LOWER or ARRAY_UPPER of each innermost list. A null is passed over, and a NaN wins."""
    offsets, elements = _opened(lists, name)
    if elements.sort is Sort.LIST:
        return replace(lists, elements=bound(name, elements))
    if elements.sort is Sort.OPAQUE:
        raise misfit(name, elements)
    if elements.valid is not None:
        kept = np.flatnonzero(elements.known())
        offsets, elements = np.searchsorted(kept, offsets), elements.take(kept)
    function, valid = np.minimum if name == "ARRAY_LOWER" else np.maximum, offsets[1:] > offsets[:-1]
    if elements.sort is not Sort.TEXT:
        best = _reduced(function, elements.values, offsets, elements.values.dtype)
        return Vector(elements.sort, best, valid, elements.scale)
    if not len(elements):
        return null_as(Vector(Sort.NULL, valid, valid), Sort.TEXT)
    order = to_numpy(pc.sort_indices(elements.values)).astype(np.int64)
    ranks = np.argsort(order)
    return replace(elements.take(order[_reduced(function, ranks, offsets, np.int64)]), valid=valid)
