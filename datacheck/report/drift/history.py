"""One column in this run and in its baselines, and what kind of column that shows it to be."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from datacheck.lazy import cached_property
from datacheck.records import record
from datacheck.report.drift.samples import ColumnSample

_LIKE_WIDTHS = 4  # the ranges that a counter runs through in two runs, as a ratio
_OVERLAP = 0.25
_FEWEST_OF_A_COUNTER = 50


@record
class ColumnHistory:
    now: ColumnSample
    baselines: Sequence[ColumnSample]

    @property
    def runs(self) -> list[ColumnSample]:
        return [*self.baselines, self.now]

    @property
    def is_set_for_each_run(self) -> bool:
        """As a date or a weekday is: it has one value in each run, and another is no surprise."""
        if any(run.constant is None for run in self.runs):
            return False
        has_never_changed = len({run.constant for run in self.baselines}) == 1
        return not (has_never_changed and len(self.baselines) >= 7)

    @cached_property
    def advances(self) -> bool:
        """Whether it is a time or a counter, whose values are new in every run."""
        if all(run.clock for run in self.baselines):
            return True
        ranges: list[tuple[int, int]] = []
        for run in self.runs:
            low, high = run.profile.min, run.profile.max
            if run.profile.vocabulary or not isinstance(low, int) or not isinstance(high, int):
                return False
            ranges.append((low, high))
        widths = [high - low for low, high in ranges]
        if min(widths) < _FEWEST_OF_A_COUNTER or widths[-1] > _LIKE_WIDTHS * max(widths[:-1]):
            return False
        if _LIKE_WIDTHS * widths[-1] < min(widths[:-1]) or ranges[-1] in ranges[:-1]:
            return False
        neighbours = pairwise(sorted(set(ranges)))
        return all(start >= high - _OVERLAP * (high - low) for (low, high), (start, _) in neighbours)

    @property
    def lost_its_favourite(self) -> bool:
        """Whether the most frequent id fell behind the others. A default would keep their order."""
        favourite = next(iter(self.baselines[-1].listed), None)
        return favourite is not None and favourite not in [*self.now.listed][:10]

    def keeps_its_few_values(self, few: int) -> bool:
        """Then its numbers are codes, which have no unit."""
        known = {id for run in self.baselines for id in run.listed}
        return 0 < len(known) <= few and bool(self.now.listed) and known.issuperset(self.now.listed)

    def may_be_a_default(self, value: float | str, first_ids: int) -> bool:
        if isinstance(value, str):
            return value.lower().strip("<>[]") in ("", "unk", "unknown", "null", "none", "nan", "n/a")
        vocabulary = self.now.profile.vocabulary
        if not vocabulary or vocabulary.first is None:
            return value in (0, -1)
        if value == vocabulary.last:  # the last id is either kept for unseen values or the newest item
            return all(value in run.listed for run in self.baselines)
        return value < vocabulary.first + first_ids

    def is_a_new_item(self, value: float | str) -> bool:
        """Whether the catalogue has grown to this id, which no baseline reached."""
        vocabulary = self.now.profile.vocabulary
        if isinstance(value, str) or not vocabulary or vocabulary.last is None:
            return False
        return max(run.profile.max or 0 for run in self.baselines) < value < vocabulary.last
