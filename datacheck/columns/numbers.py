"""Declared numbers, restated exactly in a column's own type, so that no backend ever casts a value."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

Number = int | float
Dtype = np.dtype[Any]

NOTHING = 1, 0  # bounds that admit no value


def bounds_in(dtype: Dtype, low: Number | None, high: Number | None) -> tuple[Number, Number]:
    """`min` and `max`: rounded to the nearest for a float type, and exact for an integer type."""
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if dtype.kind == "f":
        return _nearest(dtype, low), _nearest(dtype, high)
    low, high = max(low, int(np.iinfo(dtype).min)), min(high, int(np.iinfo(dtype).max))
    return NOTHING if low > high or math.ceil(low) > math.floor(high) else (math.ceil(low), math.floor(high))


def ids_in(dtype: Dtype, ids: range) -> tuple[Number, Number]:
    """The lowest and the highest value of the type that lie among the ids."""
    low, high = bounds_in(dtype, ids.start, ids.stop - 1)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            low = low if low >= ids.start else float(np.nextafter(dtype.type(low), dtype.type(math.inf)))
            high = high if high < ids.stop else float(np.nextafter(dtype.type(high), dtype.type(-math.inf)))
    return low, high


def values_in(dtype: Dtype, values: Iterable[Number | str]) -> tuple[Number, ...]:
    """Those of the values that the type holds exactly. No stored value equals any of the others."""
    numbers = [value for value in values if not isinstance(value, str)]
    return tuple(
        low for value in numbers for low, high in [bounds_in(dtype, value, value)] if low == value == high
    )


def survives_cast(dtype: Dtype, target: str) -> tuple[Number, Number] | None:
    """The values that neither wrap nor become infinite in the target type. None if that is all of them."""
    if target in ("string", "binary") or np.can_cast(dtype, target):
        return None
    if target == "bool":
        return bounds_in(dtype, 0, 1)
    if np.dtype(target).kind != "f":
        return ids_in(dtype, range(int(np.iinfo(target).min), int(np.iinfo(target).max) + 1))
    largest = np.finfo(target).max
    overflow = int(largest) + int(largest - np.nextafter(largest, largest.dtype.type(0))) // 2
    return ids_in(dtype, range(1 - overflow, overflow)) if dtype.kind != "f" else _inside(dtype, overflow)


def _inside(dtype: Dtype, edge: int) -> tuple[float, float]:
    below = float(np.nextafter(dtype.type(edge), dtype.type(0)))
    return -below, below


def _nearest(dtype: Dtype, number: Number) -> float:
    with np.errstate(over="ignore"):
        return float(dtype.type(float(number)))
