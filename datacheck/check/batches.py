"""One batch through locate, repair and measure, for files and frames alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from datacheck.check import judge
from datacheck.check.repair import Repairer
from datacheck.check.result import Result
from datacheck.columns.column import Indices
from datacheck.measures import Measure
from datacheck.output.quarantine import annotate
from datacheck.plan.plan import Plan
from datacheck.rules import Rule
from datacheck.rules.backend import Backend


@dataclass(frozen=True)
class BatchScanner:
    plan: Plan
    rules: Collection[Rule]  # those that the screen has not already found to hold
    counted: Collection[str]  # the declared columns whose values are yet to be counted
    measures: Collection[Measure]  # those that more data could still change
    backend: Backend
    repairer: Repairer | None
    keeps_rows: bool
    file: str | None

    def reads(self) -> set[str]:
        measured = (measure.column for measure in self.measures)
        return {*self.counted, *measured, *(name for rule in self.rules for name in rule.reads)}

    def scan(
        self, fields: Mapping[int, pa.Array], rows: range, whole_rows: Callable[[Indices], pa.RecordBatch]
    ) -> tuple[Result, pa.RecordBatch | None]:
        """The result, and the rows to set aside. `whole_rows` gives some of the batch's rows whole."""
        plan = self.plan
        columns = plan.view(fields.__getitem__, self.reads())
        found = judge.locate(plan, self.rules, columns, self.backend)
        condemned, broken = judge.condemned(found), judge.breaches(found, columns)

        result = Result(rows=len(rows), bad=len(condemned))
        result.values.update({name: len(columns[name].values) for name in self.counted})
        for measure in self.measures:  # several may share a key, such as the columns of one table
            result.add(Result(summaries={measure.key: measure.take(columns[measure.column], self.backend)}))
        tallies = [breach.tally(plan, self.file, rows.start) for breach in broken]
        result.tallies = {tally.key: tally for tally in tallies}
        if not len(condemned) or not self.keeps_rows:
            return result, None

        originals = whole_rows(condemned)
        repaired = self.repairer.succeeds(originals) if self.repairer else None
        if repaired is not None:
            result.repaired = int(repaired.sum())
            result.bad -= result.repaired
            for breach, tally in zip(broken, tallies, strict=True):
                tally.repaired = (
                    int(np.isin(breach.rows, condemned[repaired]).sum()) if tally.severity == "error" else 0
                )
        violations = judge.violation_lists(broken, condemned)
        return result, annotate(originals, self.file, condemned + rows.start, violations, repaired)
