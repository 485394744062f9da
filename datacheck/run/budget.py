"""Where the budget of bad rows must hold, and whether it does."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.report.contents import Overrun
from datacheck.schema.values import Budget
from datacheck.storage.partitions import is_partition

WHOLE = ""


def scopes_of(part: DataFile, dataset: Dataset, budget: Budget) -> set[str]:
    """A share holds for each DATA and partition too, so that one ruined day cannot hide among ninety."""
    if budget.share is None:
        return {WHOLE}
    steps = (dataset.partition_of(part) if part.is_of_table else part.name).split("/")
    above = {"/".join(steps[: depth + 1]): step for depth, step in enumerate(steps)}
    scopes = {WHOLE, *(path for path, step in above.items() if is_partition(step) and path != part.name)}
    if len(dataset.given) > 1:
        scopes |= dataset.given & {*above, dataset.data_of(part)}
    return scopes


def overruns(counts: Iterable[tuple[set[str], int, int]], budget: Budget) -> Iterator[Overrun]:
    """From each file's scopes, rows and bad rows."""
    rows: Counter[str] = Counter()
    bad: Counter[str] = Counter()
    for scopes, file_rows, file_bad in counts:
        for scope in scopes:
            rows[scope] += file_rows
            bad[scope] += file_bad
    return (
        Overrun(scope, rows[scope], bad[scope])
        for scope in sorted(rows)
        if bad[scope] > budget.allowance(rows[scope])
    )


def sufficient_share(broken: Iterable[Overrun]) -> str:
    """The smallest share, to three digits, under which none of these would be an overrun."""
    worst = max(Fraction(100 * overrun.bad, overrun.rows) for overrun in broken)
    digits = 2 - math.floor(math.log10(worst))
    return (
        f"{math.ceil(worst * 10**digits) / 10**digits:.{digits}f}".rstrip("0" * bool(digits)).rstrip(".")
        + "%"
    )


class Tripwire:
    """For `--fail-fast`: trips as soon as a scope holds more bad rows than it ever could afford."""

    def __init__(
        self, dataset: Dataset, budget: Budget, rows_of: Mapping[str, int], halt: threading.Event
    ) -> None:
        self._dataset, self._budget, self._halt = dataset, budget, halt
        self._rows: Counter[str] = Counter()
        self._bad: Counter[str] = Counter()
        self._lock = threading.Lock()
        for part in dataset.parts if rows_of else ():
            self._rows.update(dict.fromkeys(scopes_of(part, dataset, budget), rows_of[part.name]))

    def count(self, part: DataFile, bad: int) -> None:
        with self._lock:
            for scope in scopes_of(part, self._dataset, self._budget) if bad else ():
                self._bad[scope] += bad
                if self._bad[scope] > self._budget.allowance(self._rows[scope]):
                    self._halt.set()
