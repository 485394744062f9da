"""A histogram on a logarithmic scale, which neither an outlier nor a long tail can squash."""

from __future__ import annotations

import numpy as np

from datacheck.columns.column import Indices
from datacheck.columns.counting import STEPS
from datacheck.records import record

_NEGATIVE_ZERO = STEPS.size // 2


@record
class Magnitudes:
    bins: tuple[int, ...]  # ascending; only those that hold something
    counts: tuple[int, ...]

    def __add__(self, other: Magnitudes) -> Magnitudes:
        sums = dict(zip(self.bins, self.counts, strict=True))
        for place, count in zip(other.bins, other.counts, strict=True):
            sums[place] = sums.get(place, 0) + count
        return Magnitudes(*zip(*sorted(sums.items()), strict=True))

    def ascending(self) -> tuple[list[float], list[int]]:
        """Each bin's edge that is nearer to 0, and its count."""
        steps = (np.array(self.bins, np.uint32) << STEPS.exponent).view(np.float32)
        order = np.argsort(steps)
        return steps[order].tolist(), [self.counts[at] for at in order]


def magnitudes_of(counts: Indices) -> Magnitudes:
    """From the count of each of the `STEPS`, which it changes."""
    counts[0] += counts[_NEGATIVE_ZERO]
    counts[_NEGATIVE_ZERO] = 0
    bins = np.flatnonzero(counts)
    return Magnitudes(tuple(bins.tolist()), tuple(counts[bins].tolist()))
