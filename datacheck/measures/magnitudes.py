"""A histogram on a logarithmic scale, which neither an outlier nor a long tail can squash."""

from __future__ import annotations

import numpy as np

from datacheck.columns.column import Array
from datacheck.columns.counting import Bins
from datacheck.records import record
from datacheck.rules.backend import Backend

# A bin is the top ten bits of a float32: its sign, its exponent and the first bit of its fraction.
_BINS = Bins(exponent=22, first=0, size=1024)
_NEGATIVE, _INFINITE = 512, 510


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
        steps = (np.array(self.bins, np.uint32) << _BINS.exponent).view(np.float32)
        order = np.argsort(steps)
        return steps[order].tolist(), [self.counts[at] for at in order]


def magnitudes_of(finite: Array, backend: Backend) -> Magnitudes:
    with np.errstate(over="ignore", under="ignore"):
        counts, _ = backend.count_bins(finite.astype(np.float32, copy=False).view(np.uint32), _BINS)
    # -0.0 is 0, and what is too large for a float32 joins the last step.
    for source, target in (_NEGATIVE, 0), (_INFINITE, _INFINITE - 1), (-2, -3):
        counts[target] += counts[source]
        counts[source] = 0
    bins = np.flatnonzero(counts)
    return Magnitudes(tuple(bins.tolist()), tuple(counts[bins].tolist()))
