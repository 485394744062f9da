"""The extremes, sum and histogram of numbers whose range is not known beforehand."""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np

from datacheck.columns.column import Array
from datacheck.columns.counting import Bins
from datacheck.measures.runs import Run
from datacheck.measures.values import total_of
from datacheck.records import record
from datacheck.rules.backend import Backend

_MOST_BINS = 32


@record
class Spread:
    """The bins are the narrowest of width 2**exponent, laid from 0, that cover the range.

    A wider bin is made of whole narrower ones, so the sum of two histograms is exact, in any order.
    """

    low: int | float
    high: int | float
    total: Fraction
    exponent: int
    counts: tuple[int, ...]

    def __add__(self, other: Spread) -> Spread:
        low, high = min(self.low, other.low), max(self.high, other.high)
        bins = _bins_for(low, high, max(self.exponent, other.exponent))
        counts = [0] * bins.size
        for part in self, other:
            shift, first = bins.exponent - part.exponent, bins.first
            for place, count in enumerate(part.counts, _bin_of(part.low, part.exponent)):
                counts[(place >> shift) - first] += count
        return Spread(low, high, self.total + other.total, bins.exponent, tuple(counts))

    @property
    def mean(self) -> float:
        mean = float(self.total / sum(self.counts))
        # The rounding of a sum of floats must not take their mean past them.
        return float(min(max(mean, self.low), self.high))

    def edges(self) -> list[float]:
        first, is_whole = _bin_of(self.low, self.exponent), isinstance(self.low + self.high, int)
        edges: list[Any]
        if self.low == self.high:
            edges = [self.low, self.low + 2 ** max(self.exponent, 0)]
        else:
            edges = [(first + place) * 2**self.exponent for place in range(len(self.counts) + 1)]
        if not is_whole:
            edges = [float(min(max(edge, -sys.float_info.max), sys.float_info.max)) for edge in edges]
        return edges


def spread_of(values: Array, backend: Backend) -> Spread | None:
    """Of the finite values, if there are any."""
    if not len(values):
        return None
    low, high = values.min().item() + 0, values.max().item() + 0  # the sum turns -0.0 into 0.0
    if not (math.isfinite(low) and math.isfinite(high)):
        return spread_of(values[np.isfinite(values)], backend)
    # Floats get no bins so narrow that a float cannot tell their edges apart.
    least = (
        max(math.frexp(max(-low, high, sys.float_info.min))[1] - 52, -1022) if isinstance(low, float) else 0
    )
    bins = _bins_for(low, high, least)
    counts, _ = backend.count_bins(values, bins)
    return Spread(low, high, total_of(values), bins.exponent, tuple(counts.tolist()))


def spread_of_run(run: Run) -> Spread:
    """The same as `spread_of` the integers that were counted, without another pass over them."""
    low, high = int(run.ids[0]), int(run.ids[-1])
    bins = _bins_for(low, high, 0)
    edges = np.array([(bins.first + place) << bins.exponent for place in range(1, bins.size)], run.ids.dtype)
    starts = np.concatenate([[0], np.searchsorted(run.ids, edges), [len(run)]])
    counts = np.add.reduceat(run.counts, starts[:-1], dtype=run.counts.dtype) * (starts[1:] > starts[:-1])
    if max(-low, high) * run.total < 2**63:
        total = _weighted_sum(run.ids, run)
    else:
        total = (_weighted_sum(run.ids >> 32, run) << 32) + _weighted_sum(run.ids & 0xFFFFFFFF, run)
    return Spread(low, high, Fraction(total), bins.exponent, tuple(counts.tolist()))


def _weighted_sum(numbers: Array, run: Run) -> int:
    return int(np.einsum("i,i", numbers, run.counts, dtype=np.int64, casting="unsafe"))


def _bin_of(number: float, exponent: int) -> int:
    if isinstance(number, int) and exponent >= 0:
        return number >> exponent
    above, below = number.as_integer_ratio()
    return above // (below << exponent) if exponent >= 0 else (above << -exponent) // below


def _bins_for(low: float, high: float, least: int) -> Bins:
    exponent = least
    while (size := _bin_of(high, exponent) - _bin_of(low, exponent) + 1) > _MOST_BINS:
        exponent += max(1, (size // _MOST_BINS).bit_length() - 2)  # never past the first that fits
    return Bins(exponent, _bin_of(low, exponent), size)
