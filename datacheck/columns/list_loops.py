"""Compiled loops over lists of plain numbers and over texts, where NumPy would make several passes.

Each gives None for a type that it does not take, and without a compiler. Its caller then uses NumPy.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from datacheck.columns import counting
from datacheck.columns.arrays import to_numpy
from datacheck.columns.column import Array, Indices
from datacheck.columns.counting import countable
from datacheck.columns.text_counts import offsets_and_bytes

# For each sign: how the elements that the loop counts compare, and whether it is the others that pass.
_ORDERS = {
    "<": (-1, False),
    "=": (0, False),
    ">": (1, False),
    ">=": (-1, True),
    "!=": (0, True),
    "<=": (1, True),
}


def _as_bits(values: Array) -> Array | None:
    """Numbers of 32 or 64 bits, as integers that are equal where the bits are."""
    if counting.native is None or values.dtype.kind not in "iuf" or values.itemsize < 4:
        return None
    return countable(values).view(f"i{values.itemsize}")


def count_comparing(offsets: Array, values: Array, sign: str, sought: Array) -> Indices | None:
    """How many integers of each list compare so with `sought`, which has one for each list or for all."""
    if values.dtype.kind != "i" or sought.dtype.kind not in "iu" or (bits := _as_bits(values)) is None:
        return None
    narrowed = sought.astype(values.dtype, copy=False)
    if not (np.can_cast(sought.dtype, values.dtype) or np.array_equal(narrowed, sought)):
        return None
    (order, is_negated), counts = _ORDERS[sign], np.empty(len(offsets) - 1, np.int64)
    counting.native.count_comparing(countable(offsets), bits, order, countable(narrowed), counts)
    return np.subtract(offsets[1:] - offsets[:-1], counts, out=counts) if is_negated else counts


def sum_squares(offsets: Array, values: Array) -> Array | None:
    """Of each list, in 64-bit floats."""
    if counting.native is None or values.dtype != np.float32:
        return None
    sums = np.empty(len(offsets) - 1)
    counting.native.sum_squares(countable(offsets), countable(values), sums)
    return sums


def gather(values: Array, places: Array) -> Array | None:
    """As `take`, for places that lie far apart."""
    if not len(places) or (bits := _as_bits(values)) is None:
        return None
    taken = np.empty(len(places), bits.dtype)
    counting.native.gather(bits, countable(places), taken)
    return taken.view(values.dtype)


def repeats(offsets: Array, values: Array) -> Indices | None:
    """The integers that equal an earlier one of their list."""
    if (bits := _as_bits(_widened(values))) is None:
        return None
    flags = np.zeros(len(values), bool)
    counting.native.flag_repeats(countable(offsets), bits, flags)
    return np.flatnonzero(flags)


def shared(offsets: Array, values: Array, other_offsets: Array, other_values: Array) -> Indices | None:
    """The integers that are also in the other list of their row, which is of the same type."""
    if (bits := _as_bits(_widened(values))) is None:
        return None
    dtype, flags = np.promote_types(offsets.dtype, other_offsets.dtype), np.zeros(len(values), bool)
    ours, theirs = (countable(each.astype(dtype, copy=False)) for each in (offsets, other_offsets))
    counting.native.flag_shared(ours, bits, theirs, countable(_widened(other_values)).view(bits.dtype), flags)
    return np.flatnonzero(flags)


def match_texts(texts: pa.Array, members: pa.Array, places: Indices) -> Array | None:
    """Whether each text equals the member at its place. The members are large binary, and none is null."""
    if counting.native is None:
        return None
    flags = np.empty(len(texts), bool)
    counting.native.match_texts(*offsets_and_bytes(texts), *offsets_and_bytes(members), places, flags)
    return flags & to_numpy(texts.is_valid()) if texts.null_count else flags


def _widened(integers: Array) -> Array:
    return integers.astype(np.int32) if integers.itemsize < 4 else integers
