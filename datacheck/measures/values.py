"""What several measures need of a batch's values."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from datacheck.columns.column import Array, Column
from datacheck.columns.counting import sum_floats, sum_integers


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
    """The exact sum of finite numbers."""
    return sum_floats(values)[0] if values.dtype.kind == "f" else Fraction(sum_integers(values))
