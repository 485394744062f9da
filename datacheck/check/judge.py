"""Judging one batch of decoded columns: the only step that can condemn a row."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import field

import numpy as np
import pyarrow as pa

from datacheck.check.breach import Breach, breaches_of, violation_lists
from datacheck.check.rejects import annotate
from datacheck.check.repair import Repairer
from datacheck.check.result import EXAMPLES, Offender, Result, Tally
from datacheck.columns.column import NO_ITEMS, Columns, Indices
from datacheck.inputs.part import Batch, Fault
from datacheck.lazy import cached_property
from datacheck.measures.base import Measure, Meter, MeteredMeasure
from datacheck.memory import BATCH_BYTES
from datacheck.parquet.row_sizes import runs_within
from datacheck.plan.plan import Plan
from datacheck.records import record
from datacheck.rules import Rule
from datacheck.rules.backend import Backend
from datacheck.rules.base import Marks
from datacheck.rules.keys import RepeatedKey

_ROWS_THAT_FIT = 8  # whatever their size
_REASON_BYTES = 64  # of an entry in `_violations`


@record
class Judge:
    """For the batches of one group of rows."""

    plan: Plan
    rules: Sequence[Rule]  # those that the screen has not already found to hold
    counted: Collection[str]  # the declared columns whose values are yet to be counted
    measures: Collection[Measure]  # those that more data could still change
    backend: Backend
    repairer: Repairer | None
    keeps_rows: bool
    file: str | None
    keys: Sequence[RepeatedKey] = ()  # with the part's rows that break them
    meters: dict[str, Meter] = field(default_factory=dict)  # by key; what they hold is in no batch's result

    @cached_property
    def reads(self) -> set[str]:
        measured = (measure.column for measure in self.measures)
        return {
            *self.counted,
            *measured,
            *(name for rule in (*self.rules, *self.keys) for name in rule.reads),
        }

    def judge(self, batch: Batch, set_aside: Callable[[pa.RecordBatch], None] | None) -> Result:
        columns = self.plan.unpacked(batch.columns, self.reads)
        rules = self.rules if batch.is_intact else [rule for rule in self.rules if _can_run(rule, columns)]
        found = [*self.backend.locate(rules, columns), *_repeats_in(batch, self.keys)]
        bad, broken = _condemned(found, batch.faults), breaches_of(found, columns)

        result = Result(rows=batch.size, bad=len(bad))
        result.values.update({name: len(columns[name].values) for name in self.counted if name in columns})
        for measure in self.measures:
            if not isinstance(measure, MeteredMeasure):
                result.add_summary(measure.key, measure.take(columns[measure.column], self.backend))
                continue
            if measure.key not in self.meters:
                self.meters[measure.key] = measure.meter(self.backend)
            self.meters[measure.key].add(columns[measure.column])
        tallies = [breach.tally(self.plan, self.file, batch) for breach in broken]

        if len(bad) and self.keeps_rows:
            errors = [breach for breach in broken if breach.rule.severity == "error"]
            repaired = np.concatenate(
                [self._reject(batch, rows, errors, set_aside) for rows in _in_pieces(bad, errors, batch)]
            )
            result.repaired, result.bad = len(repaired), len(bad) - len(repaired)
            for breach, tally in zip(broken, tallies, strict=True):
                if len(repaired) and tally.severity == "error":
                    tally.repaired = int(np.isin(breach.rows, repaired).sum())
        for tally in (*tallies, *(_tally_of(fault, self.file, batch) for fault in batch.faults)):
            result.add_tally(tally)
        return result

    def _reject(
        self,
        batch: Batch,
        rows: Indices,
        errors: Sequence[Breach],
        set_aside: Callable[[pa.RecordBatch], None] | None,
    ) -> Indices:
        """Set these rows aside, and return those that a repair mends."""
        assert batch.whole_rows is not None
        originals = batch.whole_rows(rows)
        is_repaired = self.repairer.succeeds(originals) if self.repairer else None
        for breach in errors:
            if is_repaired is not None and isinstance(breach.rule, RepeatedKey):
                is_repaired = is_repaired & ~np.isin(rows, breach.rows)
        if set_aside:
            set_aside(
                annotate(
                    originals, self.file, batch.numbers(rows), violation_lists(errors, rows), is_repaired
                )
            )
        return NO_ITEMS if is_repaired is None else rows[is_repaired]


def _repeats_in(batch: Batch, keys: Sequence[RepeatedKey]) -> Iterator[Marks]:
    for key in keys:
        if len(numbers := key.rows.within(batch.rows)):
            places = (
                numbers - batch.rows.start if batch.picked is None else np.searchsorted(batch.picked, numbers)
            )
            yield Marks(key, places, places, len(places))


def _in_pieces(bad: Indices, errors: Sequence[Breach], batch: Batch) -> list[Indices]:
    """A bad row grows by its reasons and by its other columns, so a batch of them may not fit in memory."""
    if len(bad) <= _ROWS_THAT_FIT:
        return [bad]
    reasons = np.bincount(np.concatenate([breach.rows for breach in errors]))[bad]
    sizes = _REASON_BYTES * reasons + (batch.unread_bytes(bad) if batch.unread_bytes else 0)
    return np.split(bad, np.cumsum(runs_within(sizes, BATCH_BYTES))[:-1])


def _can_run(rule: Rule, columns: Columns) -> bool:
    return (
        all(name in columns for name in rule.reads) and len({columns[name].rows for name in rule.reads}) < 2
    )


def _tally_of(fault: Fault, file: str | None, batch: Batch) -> Tally:
    count = len(fault.rows)
    tally = Tally(fault.column, fault.reason, fault.severity, fault.declared, count, count, hint=fault.hint)
    for row, value in zip(batch.numbers(fault.rows[:EXAMPLES]).tolist(), fault.values, strict=False):
        tally.examples.append(Offender(file, row, None, None if value is None else str(value)))
    return tally


def _condemned(found: Sequence[Marks], faults: Sequence[Fault]) -> Indices:
    """The ascending rows that break a rule which does not merely warn."""
    rows = [marks.rows for marks in found if marks.rule.severity == "error"]
    rows += [fault.rows for fault in faults if fault.severity == "error"]
    if len(rows) < 2:
        return rows[0] if rows else NO_ITEMS
    is_bad = np.zeros(max(each[-1] for each in rows) + 1, bool)
    for each in rows:
        is_bad[each] = True
    return np.flatnonzero(is_bad)
