"""Judging one batch of decoded columns: the only step that can condemn a row."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from datacheck.check.result import EXAMPLES, Example, Tally
from datacheck.columns.arrays import from_numpy, text_scalar
from datacheck.columns.column import Columns, Indices
from datacheck.output.quarantine import VIOLATION
from datacheck.plan.plan import Plan
from datacheck.rules import Rule, evidence, explain
from datacheck.rules.backend import Backend, Marks


def locate(plan: Plan, rules: Collection[Rule], columns: Columns, backend: Backend) -> list[Marks]:
    found = backend.locate(
        [rule for rule in rules if rule not in plan.evaluators] if plan.evaluators else list(rules), columns
    )
    for rule, evaluator in plan.evaluators.items():
        if rule in rules and len(rows := evaluator.offenders(columns)):
            found.append(Marks(rule, rows, rows, len(rows)))
    return found


def condemned(found: Sequence[Marks]) -> Indices:
    """The ascending rows that break a rule which does not merely warn."""
    rows = [marks.rows for marks in found if marks.rule.severity == "error"]
    if len(rows) < 2:
        return rows[0] if rows else np.empty(0, np.int64)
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
        positions = np.concatenate([explain.positions_of(marks, self.columns) for marks in self.marks])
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
        texts = pa.concat_arrays([explain.texts_of(each, self.columns) for each in marks]).take(
            from_numpy(places)
        )
        names = (pa.repeat(text_scalar(name), len(places)) for name in (self.rule.column, self.rule.reason))
        fields = [*names, from_numpy(positions, positions == explain.NO_POSITION), texts]
        return pa.StructArray.from_arrays(fields, fields=list(VIOLATION))

    def tally(self, plan: Plan, file: str | None, first_row: int) -> Tally:
        rule = self.rule
        of_rows = all(marks.rule.depth == 0 for marks in self.marks)
        values = len(self.rows) if of_rows else sum(marks.count for marks in self.marks)
        of_column = (other for other in plan.declared if other.column == rule.column)
        declared = " and ".join(
            dict.fromkeys(plan.declared[other] for other in of_column if _key(other) == _key(rule))
        )
        tally = Tally(rule.column, rule.reason, rule.severity, declared, len(self.rows), values)
        entries = self.entries if len(self.rows) <= EXAMPLES else self._first_entries(EXAMPLES)
        for row, entry in zip(self.rows[:EXAMPLES].tolist(), entries.to_pylist(), strict=True):
            nearby = (
                ((), 0)
                if rule.reason == "check"
                else explain.around(self.columns[rule.column], row, entry["position"] or 0)
            )
            tally.examples.append(Example(file, first_row + row, entry["position"], entry["value"], *nearby))
        for marks in self.marks:
            tally.evidence.add(evidence.gather(marks, self.columns))
        return tally


def _key(rule: Rule) -> tuple[str, str, str]:
    return rule.column, rule.reason, rule.severity


def breaches(found: Sequence[Marks], columns: Columns) -> list[Breach]:
    by_key: dict[tuple[str, str, str], list[Marks]] = {}
    for marks in found:
        by_key.setdefault(_key(marks.rule), []).append(marks)
    return [Breach(by_key[key], columns) for key in sorted(by_key)]


def violation_lists(broken: Sequence[Breach], rows: Indices) -> pa.ListArray:
    """`_violations` for the condemned rows. What only warns is not a reason, and is left out."""
    errors = [breach for breach in broken if breach.rule.severity == "error"]
    owners = np.concatenate([breach.rows for breach in errors])
    entries = pa.concat_arrays([breach.entries for breach in errors])
    if len(errors) > 1:
        order = np.argsort(owners, kind="stable")
        owners, entries = owners[order], entries.take(from_numpy(order))
    offsets = np.append(np.searchsorted(owners, rows), len(owners)).astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), entries)
