"""Counting numbers into bins, and adding up sorted counts: the inner loops of the measures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from datacheck.columns.column import Array, Indices

try:
    import datacheck._counting

    native = datacheck._counting
except ImportError:  # installed without a compiler
    native = None  # type: ignore[assignment]


class Bins(NamedTuple):
    """Bin k holds the values v with floor(v / 2**exponent) == first + k."""

    exponent: int
    first: int
    size: int


def count_bins(values: Array, bins: Bins, counts: Indices) -> Array:
    """Adds to each bin's count, and returns in any order the integers that fall in none. No float may."""
    values = countable(values)
    if native is None:
        found, outside = _count_bins_with_numpy(values, bins)
        counts += found
        return outside
    outside = np.empty_like(values)
    return outside[: native.count_bins(values, bins.exponent, bins.first % 2**64, counts, outside)]


def countable(values: Array) -> Array:
    """Contiguous, aligned, and in a type that the compiled loops and the kernels take."""
    if values.flags.c_contiguous and values.flags.aligned and values.dtype != np.float16:
        return values  # `require` takes ten times as long to find that out
    return np.require(values, np.float32 if values.dtype == np.float16 else None, ("C", "A"))


def _count_bins_with_numpy(values: Array, bins: Bins) -> tuple[Indices, Array]:
    if values.dtype.kind == "f":
        places = np.floor(values * np.float64(math.ldexp(1, -bins.exponent))).astype(np.int64)
        if bins.exponent > 0:
            places -= (places == 0) & (values < 0)  # the product of a tiny value can vanish
    else:
        places = values.astype(f"{values.dtype.kind}8", copy=False) >> bins.exponent
    places = places.view(np.uint64)
    places -= np.uint64(bins.first % 2**64)
    counts = np.bincount(np.minimum(places, bins.size, out=places).view(np.int64), minlength=bins.size + 1)
    return counts[:-1], values.compress(places == bins.size) if counts[-1] else values[:0]


def count_repeats(values: Array) -> tuple[Array, Array]:
    """The distinct values, ascending, and their counts. It uses up `values`, integers of 32 or 64 bits."""
    if native is None:
        values.sort()
        starts = _starts(values)
        return values[starts], np.diff(starts, append=len(values))
    low, high, bits = int(values.min()), int(values.max()), f"u{values.itemsize}"
    counts = np.empty(len(values), f"i{values.itemsize}")
    size = native.count_repeats(values.view(bits), low % 256**values.itemsize, high - low, counts.view(bits))
    return _cut(values, size), _cut(counts, size)


def merge_counts(ours: tuple[Array, Array], theirs: tuple[Array, Array]) -> tuple[Array, Array]:
    """Each side, like the result, has ascending distinct keys and their counts, all in the same two types."""
    if native is None:
        keys, counts = np.concatenate([ours[0], theirs[0]]), np.concatenate([ours[1], theirs[1]])
        order = np.argsort(keys, kind="stable")  # which finds the two runs, and only merges them
        starts = _starts(keys := keys[order])
        return keys[starts], np.add.reduceat(counts[order], starts, dtype=counts.dtype)
    keys, counts = (np.empty(len(ours[0]) + len(theirs[0]), array.dtype) for array in ours)
    size = native.merge_counts(*ours, *theirs, keys, counts)
    return _cut(keys, size), _cut(counts, size)


# A number's step is the top ten bits of it as a float32: its sign, its exponent and one bit of its fraction.
STEPS = Bins(exponent=22, first=0, size=1024)


class Surveyed(NamedTuple):
    """Of the finite values."""

    finite: int
    low: int | float
    high: int | float
    total: Fraction


def survey(values: Array, magnitudes: Indices) -> Surveyed | None:
    """Also adds the finite values to the counts of their `STEPS`. None if there are none."""
    values = countable(values)
    if native is None:
        return _survey_with_numpy(values[np.isfinite(values)], magnitudes)
    finite, low, high, terms = native.survey(values, magnitudes)
    return Surveyed(finite, low + 0, high + 0, sum_of_terms(terms)) if finite else None  # -0.0 + 0 is 0.0


def _survey_with_numpy(finite: Array, magnitudes: Indices) -> Surveyed | None:
    if not len(finite):
        return None
    largest = np.finfo(np.float32).max
    with np.errstate(over="ignore", under="ignore"):
        count_bins(finite.astype(np.float32).clip(-largest, largest).view(np.uint32), STEPS, magnitudes)
    total = sum_floats(finite)[0] if finite.dtype.kind == "f" else Fraction(sum_integers(finite))
    return Surveyed(len(finite), finite.min().item() + 0, finite.max().item() + 0, total)


def sum_integers(values: Array) -> int:
    if values.itemsize < 8:
        return int(values.sum(dtype=np.int64))
    return (int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())


def sum_floats(values: Array) -> tuple[Fraction, int]:
    """The exact sum of the finite values, and their number. So it does not depend on how they are batched."""
    values = countable(values)
    if native is not None:
        finite, terms = native.sum_floats(values)
        return sum_of_terms(terms), finite
    fractions, exponents = np.frexp(values[np.isfinite(values)].astype(np.float64))
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    total = Fraction(0)
    for exponent in np.unique(exponents).tolist():
        total += sum_integers(mantissas[exponents == exponent]) * Fraction(2) ** (exponent - 53)
    return total, len(mantissas)


def sum_of_terms(terms: Sequence[tuple[int, int, int]]) -> Fraction:
    """Of the numbers (high * 2**64 + low) * 2**exponent, as native/host/totals.h gives them."""
    least_exponent = min([0, *(exponent for _, _, exponent in terms)])
    scaled = sum((high << 64) + low << exponent - least_exponent for high, low, exponent in terms)
    return Fraction(scaled, 1 << -least_exponent)


def _cut(array: Array, size: int) -> Array:
    """In place, as fresh pages cost more than filling them. There must be no view of the array."""
    array.resize(size, refcheck=False)
    return array


def _starts(ascending: Array) -> Indices:
    is_new = np.ones(len(ascending), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_new[1:])
    return np.flatnonzero(is_new)
