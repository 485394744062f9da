"""One column's broken rule in one batch, as the report counts it and as the quarantine lists it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from datacheck.check.rejects import VIOLATION
from datacheck.check.result import EXAMPLES, Offender, Tally
from datacheck.columns.arrays import from_numpy, text_scalar
from datacheck.columns.column import Columns, Indices
from datacheck.columns.texts import elements_around
from datacheck.inputs.part import Batch
from datacheck.lazy import cached_property
from datacheck.plan.plan import Plan
from datacheck.rules import Rule
from datacheck.rules.base import NO_POSITION, Marks
from datacheck.rules.keys import RepeatedKey

# Only a huge row has more offenders in one batch. Its first then stands for all, which spares their memory.
_MOST_EVIDENCE = 1 << 23

_VIOLATION_FIELDS = list(VIOLATION)
_name_scalar = lru_cache(1 << 10)(text_scalar)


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

    def entries(self, which: slice) -> pa.StructArray:
        """An entry of `_violations` for some of its rows."""
        positions = self._firsts[1][which]
        names = (
            pa.repeat(_name_scalar(name), len(positions)) for name in (self.rule.column, self.rule.reason)
        )
        fields = [*names, from_numpy(positions, positions == NO_POSITION), self._texts(which)]
        return pa.StructArray.from_arrays(fields, fields=_VIOLATION_FIELDS)

    def _texts(self, which: slice) -> pa.Array:
        """The offending value of some of its rows."""
        if len(self.marks) == 1:
            [marks] = self.marks
            return self.rule.texts(Marks(self.rule, marks.rows[which], marks.items[which], 0), self.columns)
        texts = pa.concat_arrays([each.rule.texts(each, self.columns) for each in self.marks])
        return texts.take(from_numpy(self._firsts[2][which]))

    def _examples(self, file: str | None, batch: Batch) -> list[Offender]:
        rows, positions, _ = (array[:EXAMPLES] for array in self._firsts)
        column = None if self.rule.reason == "check" else self.columns.get(self.rule.column)
        nearby = elements_around(column, rows, positions) if column else [((), 0)] * len(rows)
        texts = self._texts(slice(EXAMPLES)).to_pylist()
        return [
            Offender(file, number, None if position == NO_POSITION else position, text, *around)
            for number, position, text, around in zip(
                batch.numbers(rows).tolist(), positions.tolist(), texts, nearby, strict=True
            )
        ]

    def tally(self, plan: Plan, file: str | None, batch: Batch) -> Tally:
        rule = self.rule
        of_rows = all(marks.rule.depth == 0 for marks in self.marks)
        values = len(self.rows) if of_rows else sum(marks.count for marks in self.marks)
        of_column = (other for other in plan.declared if other.column == rule.column)
        declared = " and ".join(
            dict.fromkeys(plan.declared[other] for other in of_column if _key(other) == _key(rule))
        )
        tally = Tally(rule.column, rule.reason, rule.severity, declared, len(self.rows), values)
        if isinstance(rule, RepeatedKey):
            tally.declared, tally.hint = rule.words, rule.hint
        tally.examples = self._examples(file, batch)
        for marks in self.marks:
            looked_at = marks if marks.count <= _MOST_EVIDENCE else replace(marks, count=len(marks.items))
            tally.evidence.add(marks.rule.evidence(looked_at, self.columns))
        return tally


def _key(rule: Rule) -> tuple[str, str, str]:
    return rule.column, rule.reason, rule.severity


def breaches_of(found: Sequence[Marks], columns: Columns) -> list[Breach]:
    by_key: dict[tuple[str, str, str], list[Marks]] = {}
    for marks in found:
        by_key.setdefault(_key(marks.rule), []).append(marks)
    return [Breach(by_key[key], columns) for key in sorted(by_key)]


def violation_lists(errors: Sequence[Breach], rows: Indices) -> pa.ListArray:
    """`_violations` for a run of the condemned rows."""
    ends = rows[0], rows[-1] + 1
    shares = [(breach, slice(*breach.rows.searchsorted(ends))) for breach in errors]
    owners = np.concatenate([breach.rows[which] for breach, which in shares])
    entries = pa.concat_arrays(
        [breach.entries(which) for breach, which in shares if which.start < which.stop]
    )
    if len(errors) > 1:
        order = np.argsort(owners, kind="stable")
        owners, entries = owners[order], entries.take(from_numpy(order))
    offsets = np.append(np.searchsorted(owners, rows), len(owners)).astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), entries)
