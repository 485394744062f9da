"""How far two samples lie apart, and how much of that chance can explain."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from datacheck.report.drift.samples import ColumnSample, Estimate, Proportion
from datacheck.report.profile import Histogram, MagnitudeCounts

_DEVIATIONS = 3.5  # standard errors that are put down to chance
_CLEAR_LEAD = 2  # standard errors, for one frequent id among many


class Gap(NamedTuple):
    size: float
    chance: float

    @property
    def excess(self) -> float:
        return max(self.size - self.chance, 0.0)


class Binned(NamedTuple):
    """Several runs in the same bins."""

    bins: Sequence[float | str]
    shares: list[list[float]]  # for each run


def level_gap(a: Estimate, b: Estimate) -> Gap:
    """The logarithm of their ratio."""
    return Gap(abs(math.log(a.value) - math.log(b.value)), _DEVIATIONS * math.hypot(a.error, b.error))


def odds_gap(a: Proportion, b: Proportion, slight: float) -> Gap:
    """The logarithm of the odds ratio. Shares well under `slight` are all alike."""

    def log_odds(share: float) -> float:
        return math.log((share + slight) / (1 - share + slight))

    low, high = sorted([a, b])
    size = log_odds(high.share) - log_odds(low.share)
    certain = log_odds(_wilson_bound(high, -1)) - log_odds(_wilson_bound(low, +1))
    return Gap(size, size - certain)


def _wilson_bound(proportion: Proportion, side: int) -> float:
    share, weight = proportion.share, _DEVIATIONS**2 / 2 / proportion.draws  # each side takes its part
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return (share + weight / 2 + side * reach) / (1 + weight)


def variation(a: Sequence[float], b: Sequence[float], draws: tuple[int, int]) -> Gap:
    """The total variation distance between two lists of shares."""
    scatter = math.sqrt(1 / draws[0] + 1 / draws[1])
    expected = sum(_expected_difference(p, q, scatter) for p, q in zip(a, b, strict=True)) / 2
    size = sum(abs(p - q) for p, q in zip(a, b, strict=True)) / 2
    return Gap(min(size, 1.0), expected + 0.4 * _DEVIATIONS * scatter)


def _expected_difference(p: float, q: float, scatter: float) -> float:
    pooled = (p + q) / 2
    return scatter * math.sqrt(2 / math.pi * max(pooled * (1 - pooled), 0))


def turnover(a: ColumnSample, b: ColumnSample) -> tuple[Gap, float]:
    """How much of the frequent ids' lead over the rest went to other ids, and how large that lead is.

    A new hit leaves the old favourites frequent, and a shuffle does not. So the smaller of both ways counts.
    """
    return min(_lost_lead(a, b), _lost_lead(b, a))


def _lost_lead(ours: ColumnSample, theirs: ColumnSample) -> tuple[Gap, float]:
    level = max(ours.unlisted, theirs.unlisted)
    leading = [
        (share, max(theirs.listed.get(id, 0), level))
        for id, share in ours.listed.items()
        if share - level > _CLEAR_LEAD * math.sqrt(share / ours.draws)
    ]
    if not leading:
        return Gap(0.0, 1.0), 0.0
    lead, lost = sum(p - level for p, _ in leading), sum(max(p - q, 0) for p, q in leading)
    # Chance scatters the share that was kept, which after a shuffle is next to nothing.
    kept = sum(min(p, q) for p, q in leading if q > level) + level
    error = math.sqrt(kept * (1 / ours.draws + 1 / theirs.draws))
    return Gap(lost / lead, _CLEAR_LEAD * error / lead), lead


def in_common_bins(histograms: Sequence[Histogram]) -> Binned:
    """Every width is a power of two and every bin is laid from 0, so the narrower ones fit the widest."""
    # The histogram of a constant has one bin, which starts at the value and says nothing of a width.
    widths = [each.edges[-1] / 2 - each.edges[-2] / 2 for each in histograms if len(each.counts) > 1]
    width = min(2 * max(widths, default=0.0), 2.0**1023)
    if all(isinstance(each.edges[0], int) for each in histograms):
        width = int(width)
    runs: list[Counter[float]] = [Counter() for _ in histograms]
    for run, histogram in zip(runs, histograms, strict=True):
        for edge, count in zip(histogram.edges, histogram.counts, strict=False):
            run[edge - edge % width if width else edge] += count
    return _binned(runs)


def by_magnitude(magnitudes: Sequence[MagnitudeCounts]) -> Binned:
    return _binned([Counter(dict(zip(each.steps, each.counts, strict=True))) for each in magnitudes])


def _binned(runs: Sequence[Counter[float]]) -> Binned:
    bins, totals = sorted(set().union(*runs)), [run.total() for run in runs]
    return Binned(bins, [[run[at] / total for at in bins] for run, total in zip(runs, totals, strict=True)])


def _by_id(a: ColumnSample, b: ColumnSample) -> list[list[float]]:
    """An id that one run does not list is taken to be as near to the other's share as it can be."""
    ids = a.listed | b.listed
    runs = [
        [ours.listed.get(id, min(ours.unlisted, theirs.listed.get(id, 0))) for id in ids]
        for ours, theirs in ((a, b), (b, a))
    ]
    return [[*shares, 1 - sum(shares)] for shares in runs]


def _views(a: ColumnSample, b: ColumnSample) -> Iterator[list[list[float]]]:
    """Each way of binning the values that both profiles allow."""
    first, second = a.profile, b.profile
    if a.listed and b.listed:
        yield _by_id(a, b)
    if first.histogram and second.histogram:
        yield in_common_bins([first.histogram, second.histogram]).shares
    if first.magnitudes and second.magnitudes:
        yield by_magnitude([first.magnitudes, second.magnitudes]).shares
    if first.times and second.times:
        yield in_common_bins([first.times, second.times]).shares


def value_gap(a: ColumnSample, b: ColumnSample) -> Gap:
    """Of the values that are not null."""
    gaps = [variation(p, q, (a.draws, b.draws)) for p, q in _views(a, b)]
    return max(gaps, key=lambda gap: (gap.excess, gap.size), default=Gap(0.0, 0.0))


def length_gap(a: ColumnSample, b: ColumnSample) -> Gap:
    if not (a.profile.lengths and b.profile.lengths):
        return Gap(0.0, 0.0)
    p, q = in_common_bins([a.profile.lengths.histogram, b.profile.lengths.histogram]).shares
    return variation(p, q, (a.lists, b.lists))


def column_distance(a: ColumnSample, b: ColumnSample, *, of_values: bool = True) -> Gap:
    """The total variation distance, with null as one more value. For lists, that of the lengths if larger.

    Bins can only hide a difference, so the largest that any binning shows is the nearest to the truth.
    """
    gaps = [length_gap(a, b)]
    for view in [[[1.0], [1.0]], *(_views(a, b) if of_values else ())]:
        p, q = (
            [run.nulls.share, *(share * (1 - run.nulls.share) for share in shares)]
            for run, shares in zip((a, b), view, strict=True)
        )
        gaps.append(variation(p, q, (int(a.nulls.draws), int(b.nulls.draws))))
    largest = max(gaps)
    return Gap(round(largest.size, 12), largest.chance)
