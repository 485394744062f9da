"""Judging one batch of decoded columns: the only step that can condemn a row."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from datacheck.check.rejects import VIOLATION, annotate
from datacheck.check.repair import Repairer
from datacheck.check.result import EXAMPLES, Offender, Result, Tally
from datacheck.columns.arrays import from_numpy, text_scalar
from datacheck.columns.column import NO_ITEMS, Columns, Indices
from datacheck.columns.texts import elements_around
from datacheck.inputs.part import Batch, Fault
from datacheck.measures.base import Measure
from datacheck.plan.plan import Plan
from datacheck.rules import Rule
from datacheck.rules.backend import Backend
from datacheck.rules.base import NO_POSITION, Marks


@dataclass(frozen=True)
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

    @cached_property
    def reads(self) -> set[str]:
        measured = (measure.column for measure in self.measures)
        return {*self.counted, *measured, *(name for rule in self.rules for name in rule.reads)}

    def judge(self, batch: Batch) -> tuple[Result, pa.RecordBatch | None]:
        """The result, and the rows to set aside."""
        columns = self.plan.unpacked(batch.columns, self.reads)
        rules = self.rules if batch.is_intact else [rule for rule in self.rules if _can_run(rule, columns)]
        found = self.backend.locate(rules, columns)
        bad, broken = _condemned(found, batch.faults), _breaches(found, columns)

        result = Result(rows=batch.size, bad=len(bad))
        result.values.update({name: len(columns[name].values) for name in self.counted if name in columns})
        for measure in self.measures:
            result.add_summary(measure.key, measure.take(columns[measure.column], self.backend))
        tallies = [breach.tally(self.plan, self.file, batch, self.keeps_rows) for breach in broken]

        rejected = None
        if len(bad) and self.keeps_rows:
            assert batch.whole_rows is not None
            originals = batch.whole_rows(bad)
            repaired = self.repairer.succeeds(originals) if self.repairer else None
            if repaired is not None:
                result.repaired = int(repaired.sum())
                result.bad -= result.repaired
                for breach, tally in zip(broken, tallies, strict=True):
                    if tally.severity == "error":
                        tally.repaired = int(np.isin(breach.rows, bad[repaired]).sum())
            violations = _violation_lists(broken, bad)
            rejected = annotate(originals, self.file, batch.numbers(bad), violations, repaired)
        for tally in (*tallies, *(_tally_of(fault, self.file, batch) for fault in batch.faults)):
            result.add_tally(tally)
        return result, rejected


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


@dataclass
class Breach:
    """The rows of a batch that break one column's rules for one reason, each with its first offence."""

    marks: list[Marks]
    columns: Columns

    @property
    def rule(self) -> Rule:
        return self.marks[0].rule

    @cached_property
    def _firsts(self) -> tuple[Indices, Indices, Indices]:
        """Rows, their positions, and their places among all the marks' rows."""
        rows = np.concatenate([marks.rows for marks in self.marks])
        positions = np.concatenate([marks.rule.positions(marks, self.columns) for marks in self.marks])
        places = np.arange(len(rows))
        if len(self.marks) > 1:
            places = np.lexsort((positions, rows))
            places = places[np.append(True, np.diff(rows[places]) != 0)]
        return rows[places], positions[places], places

    @property
    def rows(self) -> Indices:
        return self._firsts[0]

    @cached_property
    def entries(self) -> pa.StructArray:
        """An entry of `_violations` for each row."""
        return self._first_entries(len(self.rows))

    def _first_entries(self, most: int) -> pa.StructArray:
        _, positions, places = (array[:most] for array in self._firsts)
        marks = self.marks
        if len(marks) == 1:
            marks = [Marks(self.rule, marks[0].rows[:most], marks[0].items[:most], 0)]
        texts = pa.concat_arrays([each.rule.texts(each, self.columns) for each in marks])
        if len(marks) > 1:
            texts = texts.take(from_numpy(places))
        names = (pa.repeat(text_scalar(name), len(places)) for name in (self.rule.column, self.rule.reason))
        fields = [*names, from_numpy(positions, positions == NO_POSITION), texts]
        return pa.StructArray.from_arrays(fields, fields=list(VIOLATION))

    def tally(self, plan: Plan, file: str | None, batch: Batch, keeps_rows: bool) -> Tally:
        rule = self.rule
        of_rows = all(marks.rule.depth == 0 for marks in self.marks)
        values = len(self.rows) if of_rows else sum(marks.count for marks in self.marks)
        of_column = (other for other in plan.declared if other.column == rule.column)
        declared = " and ".join(
            dict.fromkeys(plan.declared[other] for other in of_column if _key(other) == _key(rule))
        )
        tally = Tally(rule.column, rule.reason, rule.severity, declared, len(self.rows), values)
        needs_all_entries = keeps_rows and rule.severity == "error"
        entries = self.entries[:EXAMPLES] if needs_all_entries else self._first_entries(EXAMPLES)
        rows = self.rows[:EXAMPLES]
        for row, number, entry in zip(
            rows.tolist(), batch.numbers(rows).tolist(), entries.to_pylist(), strict=True
        ):
            column = None if rule.reason == "check" else self.columns[rule.column]
            nearby = elements_around(column, row, entry["position"] or 0) if column else ((), 0)
            tally.examples.append(Offender(file, number, entry["position"], entry["value"], *nearby))
        for marks in self.marks:
            tally.evidence.add(marks.rule.evidence(marks, self.columns))
        return tally


def _key(rule: Rule) -> tuple[str, str, str]:
    return rule.column, rule.reason, rule.severity


def _breaches(found: Sequence[Marks], columns: Columns) -> list[Breach]:
    by_key: dict[tuple[str, str, str], list[Marks]] = {}
    for marks in found:
        by_key.setdefault(_key(marks.rule), []).append(marks)
    return [Breach(by_key[key], columns) for key in sorted(by_key)]


def _violation_lists(broken: Sequence[Breach], rows: Indices) -> pa.ListArray:
    """`_violations` for the condemned rows. What only warns is not a reason, and is left out."""
    errors = [breach for breach in broken if breach.rule.severity == "error"]
    owners = np.concatenate([breach.rows for breach in errors])
    entries = pa.concat_arrays([breach.entries for breach in errors])
    if len(errors) > 1:
        order = np.argsort(owners, kind="stable")
        owners, entries = owners[order], entries.take(from_numpy(order))
    offsets = np.append(np.searchsorted(owners, rows), len(owners)).astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), entries)
