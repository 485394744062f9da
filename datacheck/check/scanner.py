"""The one path through a part: screen each group of rows, judge what is not cleared, and merge."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import pyarrow as pa

from datacheck.check.judge import Judge
from datacheck.check.repair import Repairer
from datacheck.check.result import Result, add_counts
from datacheck.check.spool import Spool
from datacheck.inputs.pages import PageScreen
from datacheck.inputs.parquet import ParquetPart
from datacheck.inputs.part import Batch, Part
from datacheck.measures import measures_for
from datacheck.measures.base import Measure, MeteredMeasure
from datacheck.measures.gates import Gate, questions_of
from datacheck.plan.plan import Plan
from datacheck.rules.backend import Backend
from datacheck.rules.conditions import Condition
from datacheck.rules.keys import RepeatedKey
from datacheck.screen.base import ClearedFile, Left, Outcome, Screen
from datacheck.threads import Threads


@dataclass
class Watch:
    """How a run follows its scans, and stops them."""

    # Told the part's name, its new rows and bad rows, and what share of the part those are.
    on_rows: Callable[[str | None, int, int, float], None] = lambda name, rows, bad, share: None
    check: Callable[[], None] = lambda: None  # raises once the run is cancelled
    halt: threading.Event = field(default_factory=threading.Event)  # end each part with what it has so far
    settled: set[str] = field(default_factory=set)  # the keys of measures that need no more data


class Scanner:
    """For all parts with the columns of `like`. Safe to use from several threads."""

    def __init__(
        self,
        plan: Plan,
        like: Part,
        backend: Backend,
        *,
        watch: Watch | None = None,
        pages: Screen | None = None,
        measure: bool = True,
        profile: bool = False,
        repair: bool = False,
        keeps_rows: bool = False,
    ) -> None:
        """Without `measure`, nothing is summed for the gates, which are meant for a whole data set."""
        self.plan, self.backend, self._keeps_rows = plan, backend, keeps_rows
        self._watch = watch or Watch()
        self.findings = list(plan.findings)  # those that need no scan
        self.repairer = Repairer.if_needed(plan) if repair else None
        declared = {name: plan.shapes[name] for name in plan.columns}
        self.measures = (
            measures_for(plan.contract.declarations, declared, self.findings, profile=profile)
            if measure
            else []
        )
        self._screen = like.screen_for(plan, pages, questions_of(self.measures))
        self._stored = plan.stored_for(plan.columns)
        self._rules_of = plan.rules_by_column()
        self._conditions = [rule for rule in plan.rules if isinstance(rule, Condition)]
        self._needed = {name: Left.READ_BY_A_CHECK for rule in self._conditions for name in rule.reads}
        self._judged = {*plan.columns, *self._rules_of}

    def scan(
        self,
        part: Part,
        threads: Threads,
        set_aside: Callable[[pa.RecordBatch], None],
        keys: Sequence[RepeatedKey] = (),
    ) -> Result:
        """Its groups run on whichever threads are idle. `set_aside` gets the bad rows, in order.

        `keys` are those that the part was found to break.
        """

        def scan_into_spool(group: int) -> tuple[Result, Spool]:
            spool = Spool()
            return self.scan_group(part, group, spool.add, keys), spool

        total = Result()
        with closing(threads.in_order(scan_into_spool, part.filled_groups)) as results:
            for result, spool in results:
                total.add(result)
                for rows in spool.drain():
                    set_aside(rows)
        return total

    def scan_group(
        self,
        part: Part,
        group: int,
        set_aside: Callable[[pa.RecordBatch], None] | None = None,
        keys: Sequence[RepeatedKey] = (),
    ) -> Result:
        watch, result = self._watch, Result()
        watch.check()
        if watch.halt.is_set():
            return result
        measures = [measure for measure in self.measures if measure.key not in watch.settled]
        with part.fetching(group, self._stored) as part:
            metered = [each for each in measures if isinstance(each, MeteredMeasure)]
            apart = metered if metered and self._screen and part.is_read_by_field(group) else []
            skip = self._needed | {
                each.column: Left.MEASURED
                for each in measures
                if not isinstance(each, Gate) and not (apart and isinstance(each, MeteredMeasure))
            }
            outcome = self._screen.screen(part, group, skip) if self._screen else Outcome()
            measures = _not_answered(measures, outcome, result)
            # What the screen has left is measured as it is judged, so that it is decoded only once.
            screened = outcome.cleared.keys() | outcome.narrowed if apart else ()
            if apart := [each for each in apart if each.column in screened]:
                measures = self._measure_apart(part, group, measures, apart, result)
            is_cleared = not outcome.narrowed and self._judged <= outcome.cleared.keys()
            if self._conditions or keys or measures or not is_cleared:
                self._judge(part, group, outcome, measures, result, set_aside, keys)
            else:
                self._pass_the_rest(part, group, result)
        result.values.update(outcome.cleared)
        return result

    def clear_files(
        self, like: ParquetPart, files: Mapping[str, int]
    ) -> list[tuple[Result, list[int]] | None]:
        """For small local files, by path with their sizes: the result and the rows of each row group.

        None for a file that the screen does not clear whole, which must then be opened and scanned.
        """
        needs_judge = self._conditions or not all(isinstance(each, Gate) for each in self.measures)
        if needs_judge or not isinstance(self._screen, PageScreen):
            return [None] * len(files)
        return list(map(self._result_if_cleared, self._screen.clear_files(like, files)))

    def _result_if_cleared(self, groups: ClearedFile) -> tuple[Result, list[int]] | None:
        result = Result()
        for rows, outcome in groups:
            if _not_answered(self.measures, outcome, result) or not self._judged <= outcome.cleared.keys():
                return None
            result.rows += rows
            add_counts(result.values, outcome.cleared)
        return (result, [rows for rows, _ in groups]) if groups else None

    def _measure_apart(
        self, part: Part, group: int, measures: list[Measure], apart: list[MeteredMeasure], result: Result
    ) -> list[Measure]:
        """Decode one field at a time, which keeps it and its counters in the cache. Returns the others."""
        meters = {each.column: each.meter(self.backend) for each in apart}
        for columns in part.field_by_field(group, [self.plan.shapes[name] for name in meters]):
            for name, column in columns.items():
                meters[name].add(column)
            self._watch.check()
        for each in apart:
            result.add_summary(each.key, meters[each.column].summary())
        return [each for each in measures if not (isinstance(each, MeteredMeasure) and each.column in meters)]

    def _judge(
        self,
        part: Part,
        group: int,
        outcome: Outcome,
        measures: list[Measure],
        result: Result,
        set_aside: Callable[[pa.RecordBatch], None] | None,
        keys: Sequence[RepeatedKey],
    ) -> None:
        """Add to `result` what the judge finds in the columns and rows that the screen did not clear."""
        plan, watch, cleared = self.plan, self._watch, outcome.cleared
        suspects = [name for name in plan.columns if name not in cleared]
        rules = [rule for name, own in self._rules_of.items() if name not in cleared for rule in own]
        rules += self._conditions
        judge = Judge(
            plan, rules, suspects, measures, self.backend, self.repairer, self._keeps_rows, part.name, keys
        )
        for batch in self._batches(part, group, judge, outcome):
            judged = judge.judge(batch, set_aside)
            result.add(judged)
            watch.on_rows(part.name, judged.rows, judged.bad, judged.rows / (part.rows or 1))
            watch.check()
            if watch.halt.is_set():
                break
        else:
            self._pass_the_rest(part, group, result)
        for key, meter in judge.meters.items():
            result.add_summary(key, meter.summary())
        for name in suspects:
            narrowed = outcome.narrowed.get(name)
            why = Left.CANDIDATES if narrowed else outcome.left.get(name, Left.NO_SCREEN)
            result.left[str(why)] += result.values[name]
            if narrowed:
                result.values[name] = narrowed.values

    def _pass_the_rest(self, part: Part, group: int, result: Result) -> None:
        """Count the rows that the screen cleared, which the judge never saw."""
        if rows := part.group_rows[group] - result.rows:
            result.rows += rows
            self._watch.on_rows(part.name, rows, 0, rows / (part.rows or 1))

    def _batches(self, part: Part, group: int, judge: Judge, outcome: Outcome) -> Iterator[Batch]:
        """The candidates alone, if nothing else has to be judged or measured."""
        shapes = self.plan.stored_for(judge.reads)
        if self._screen is None:
            return part.batches(group, shapes)
        all_screened = self._judged <= outcome.cleared.keys() | outcome.narrowed.keys()
        every_row = bool(self._conditions or judge.keys or judge.measures or not all_screened)
        return self._screen.batches(
            part, group, shapes, outcome, every_row=every_row, keeps_rows=self._keeps_rows
        )


def _not_answered(measures: list[Measure], outcome: Outcome, result: Result) -> list[Measure]:
    """Adds what the screen has counted to `result`, and returns the measures that still need the values."""
    remaining = []
    for measure in measures:
        if isinstance(measure, Gate) and (counts := outcome.counts.get(measure.column)):
            result.add_summary(measure.key, measure.of_counts(counts))
        else:
            remaining.append(measure)
    return remaining
