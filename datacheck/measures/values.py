"""What several measures need of a batch's values."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from datacheck.columns.column import Array, Column


def present_values(column: Column) -> Array:
    """The values that are not null."""
    valid = column.valid[-1]
    if valid is None:
        return column.values
    return column.values[valid] if isinstance(column.values, np.ndarray) else column.values.filter(valid)


def as_ids(values: Array) -> Array:
    """Of floats, those that are whole and fit 64 bits, as integers."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
        return values
    with np.errstate(invalid="ignore"):
        ids = values.astype(np.int64)
        return ids[(ids == values) & (values < np.float64(2**63))]


def total_of(values: Array) -> Fraction:
    """The sum of finite numbers: exact for integers, and in double precision for floats."""
    if values.dtype.kind != "f":
        if values.itemsize < 8:
            return Fraction(int(values.sum(dtype=np.int64)))
        return Fraction((int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum()))
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(values.sum(dtype=np.float64))
    return Fraction(total) if math.isfinite(total) else Fraction(float((values / 2**64).sum())) * 2**64
