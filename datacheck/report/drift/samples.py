"""A column's profile, read as a sample: its shares, its scale, and how much chance there is in each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from datacheck.lazy import cached_property
from datacheck.records import record
from datacheck.report.profile import ColumnProfile, Histogram

_FEWEST_TIME_BINS = 6  # with fewer, a stray date has squashed the histogram
_EPOCH_SECONDS = 6e8, 4e9  # the years 1989 to 2096


class Proportion(NamedTuple):
    share: float
    draws: float  # the independent values that it rests on


class Estimate(NamedTuple):
    """A positive figure."""

    value: float
    error: float = 0.0  # the standard error of its logarithm


@record(eq=False)
class ColumnSample:
    profile: ColumnProfile
    rows: int

    @cached_property
    def lists(self) -> int:
        return sum(self.profile.lengths.histogram.counts) if self.profile.lengths else 0

    @cached_property
    def present(self) -> int:
        """The values that are not null."""
        profile = self.profile
        null_lists = min(max(self.rows - self.lists, 0), profile.nulls) if profile.lengths else 0
        return max(profile.values - (profile.nulls - null_lists), 0)

    @property
    def draws(self) -> int:
        """The values of one list go together, so a row counts once."""
        return max(min(self.present, self.rows), 1)

    @cached_property
    def nulls(self) -> Proportion:
        """For lists, the chance that a list is null or that a value in it is."""
        profile = self.profile
        kept = self.present / profile.values if profile.values else float(not profile.nulls or self.lists > 0)
        if profile.lengths and profile.nulls:
            kept *= min(self.lists / max(self.rows, 1), 1)
        return Proportion(1 - kept, max(self.rows, 1))

    @property
    def not_finite(self) -> Proportion | None:
        if not self.present or self.profile.distinct is not None or self.profile.times:
            return None
        finite = sum(self.profile.histogram.counts) if self.profile.histogram else 0
        return Proportion(max(1 - finite / self.present, 0), self.draws)

    def reserved(self, kind: str) -> Proportion | None:
        share = getattr(self.profile.shares, kind, None)
        return None if share is None else Proportion(share, self.draws)

    @cached_property
    def listed(self) -> dict[int | str, float]:
        """The share of each frequent id, from the most frequent down."""
        counts: Counter[int | str] = Counter()
        for each in self.profile.top or ():
            counts[each.id] += each.count  # two long strings can be cut to the same text
        if more := self.profile.next_top:
            counts.update(dict(zip(more.ids, more.counts, strict=True)))
        total = max(self.present, counts.total())
        return {id: count / total for id, count in counts.items()}

    @cached_property
    def unlisted(self) -> float:
        """The largest share that any other id can have."""
        return min(self.listed.values(), default=0) if (self.profile.distinct or 0) > len(self.listed) else 0

    @cached_property
    def without_reserved(self) -> ColumnSample:
        """As far as its frequent ids go. Padding and the id for unseen values stay put in any shuffle."""
        profile = self.profile
        if not (reserved := [each.count for each in profile.top or () if each.reserved]):
            return self
        rest = replace(
            profile,
            top=[each for each in profile.top or () if not each.reserved],
            values=profile.values - sum(reserved),
            distinct=profile.distinct and profile.distinct - len(reserved),
        )
        return ColumnSample(rest, self.rows)

    @property
    def constant(self) -> float | str | None:
        """The only value, if there is just one."""
        if self.profile.min is not None:
            return self.profile.min if self.profile.min == self.profile.max else None
        return next(iter(self.listed), None) if self.profile.distinct == 1 else None

    def share_of(self, value: float | str) -> float | None:
        """At most. Of floats, it is the share of the narrowest bin that holds the value."""
        if self.listed:
            return self.listed.get(value, self.unlisted)  # type: ignore[arg-type]
        histogram, magnitudes = self.profile.histogram, self.profile.magnitudes
        if isinstance(value, str) or not histogram:
            return None
        total = sum(histogram.counts)
        if value == 0 and magnitudes:
            return dict(zip(magnitudes.steps, magnitudes.counts, strict=True)).get(0, 0) / total
        bins = zip(pairwise(histogram.edges), histogram.counts, strict=True)
        return sum(count for (low, high), count in bins if low <= value < high or low == value) / total

    @property
    def typical_size(self) -> Estimate | None:
        """The geometric mean of the sizes of the numbers that are not 0."""
        profile = self.profile
        if not profile.magnitudes or profile.min is None or profile.max is None:
            return None
        steps = zip(profile.magnitudes.steps, profile.magnitudes.counts, strict=True)
        largest = max(-profile.min, profile.max)
        # A number lies about a fifth above its step.
        logarithms = [(math.log(min(1.2 * abs(step), largest)), count) for step, count in steps if step]
        if not logarithms:
            return None
        mean, deviation, count = _moments(logarithms)
        return Estimate(math.exp(mean), deviation / math.sqrt(min(count, self.draws)))

    @property
    def mean_size(self) -> Estimate | None:
        """What a report without `magnitudes` tells of the scale."""
        profile = self.profile
        if not profile.histogram or profile.min is None or profile.max is None or profile.mean is None:
            return None
        if profile.min < 0 < profile.max:
            bins = zip(pairwise(profile.histogram.edges), profile.histogram.counts, strict=True)
            mean, _, _ = _moments((abs(low / 2 + high / 2), count) for (low, high), count in bins)
            return _level(mean, profile.histogram, self.draws)
        return _level(abs(profile.mean), profile.histogram, self.draws)

    @property
    def mean_length(self) -> Estimate | None:
        """Without padding."""
        if not (lengths := self.profile.lengths):
            return None
        padding = self.reserved("padding") or Proportion(0, 1)
        mean = max(lengths.mean * (1 - padding.share), 1 / self.lists)
        of_lengths = _level(lengths.mean, lengths.histogram, self.lists) or Estimate(mean)
        of_padding = math.sqrt(padding.share / max((1 - padding.share) * self.lists, 1))
        return Estimate(mean, math.hypot(of_lengths.error, of_padding))

    @property
    def empty_lists(self) -> Proportion | None:
        if not (lengths := self.profile.lengths):
            return None
        empty = 0 if lengths.min else self.profile.empty_lists
        return None if empty is None else Proportion(empty / self.lists, self.lists)

    @property
    def ticks_a_second(self) -> int | None:
        """If the numbers look like Unix times: 1 for seconds, 1,000 for milliseconds and so on."""
        profile, (earliest, latest) = self.profile, _EPOCH_SECONDS
        if profile.vocabulary or profile.mean is None or profile.max is None:
            return None
        units = (ticks for ticks in (1, 10**3, 10**6, 10**9) if earliest < profile.mean / ticks < latest)
        return next(units, None) if profile.max < 1.25 * profile.mean else None

    @property
    def clock(self) -> Histogram | None:
        """Its times in seconds, if it holds times."""
        if (ticks := self.ticks_a_second) and (histogram := self.profile.histogram):
            return Histogram([edge / ticks for edge in histogram.edges], histogram.counts)
        return self.profile.times

    @property
    def hours_covered(self) -> Estimate | None:
        """The hours that the rows would fill if they came evenly. A few late ones hardly count."""
        if not (clock := self.clock):
            return None
        total = sum(clock.counts)
        information = [(math.log(total / count), count) for count in clock.counts if count]
        entropy, deviation, _ = _moments(information)
        if math.exp(entropy) < _FEWEST_TIME_BINS:
            return None
        hours = math.exp(entropy) * (clock.edges[1] - clock.edges[0]) / 3600
        return Estimate(hours, deviation / math.sqrt(self.draws) + len(clock.counts) / self.draws)


def _moments(weighted: Iterable[tuple[float, int]]) -> tuple[float, float, int]:
    """The mean, the standard deviation and the count."""
    pairs = list(weighted)
    total = sum(count for _, count in pairs)
    mean = sum(value * (count / total) for value, count in pairs)
    return mean, math.hypot(*((value - mean) * math.sqrt(count / total) for value, count in pairs)), total


def _level(mean: float, histogram: Histogram, draws: int) -> Estimate | None:
    if not 0 < mean < math.inf:
        return None
    _, deviation, _ = _moments(zip(histogram.edges, histogram.counts, strict=False))
    return Estimate(mean, deviation / mean / math.sqrt(draws))
