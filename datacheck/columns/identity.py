"""Values in a form that is the same only if they are, whichever width or layout stores them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array
from datacheck.columns.shape import is_text


def exact_bits(numbers: Array) -> Array:
    if numbers.dtype.kind == "f":
        wide = numbers.astype(np.float64) + 0.0  # -0.0 becomes 0.0
        return np.where(np.isnan(wide), np.nan, wide).view(np.uint64)
    return numbers.astype(np.uint64 if numbers.dtype.kind == "u" else np.int64, copy=False).view(np.uint64)


def as_binary(values: pa.Array) -> pa.Array:
    if pa.types.is_temporal(values.type) or pa.types.is_decimal(values.type):
        values = values.view(pa.binary(values.type.byte_width))
    elif not (is_text(values.type) or pa.types.is_fixed_size_binary(values.type)):
        values = values.cast(pa.string())
    return values.cast(pa.large_binary())
