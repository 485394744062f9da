"""A batch's report. Its document is written only if someone reads it."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from datacheck.inputs.live.features import Reading
from datacheck.inputs.live.layout import BatchLayout
from datacheck.integrations.batches.explain import Explanation
from datacheck.report.report import Report
from datacheck.run.budget import WHOLE
from datacheck.run.verdict import Verdict
from datacheck.schema.values import Budget


class BatchReport(Report):
    """It holds none of the batch's arrays."""

    _out = None

    def __init__(
        self,
        layout: BatchLayout,
        reading: Reading,
        found: Explanation | None,
        number: int | None,
        started: float,
    ) -> None:
        features = reading.features
        self._layout, self._found, self._number = layout, found, number
        self._rows, self._uncounted = reading.rows, reading.uncounted
        self._sizes = [features[name].size for name in reading.rows]
        self._seconds = time.perf_counter() - started

    @property
    def status(self) -> Literal["passed", "failed"]:
        found = self._found
        return (
            "passed"
            if self._layout.is_sound and not (found and (found.result.bad or found.findings))
            else "failed"
        )

    @property
    def has_remarks(self) -> bool:
        return bool(self._layout.findings or (self._found and self._found.result.tallies))

    @cached_property
    def _document(self) -> dict[str, Any]:  # type: ignore[override]
        plan, found = self._layout.plan, self._found or Explanation()
        counted = Counter(rows for name, rows in self._rows.items() if name not in self._uncounted)
        rows = counted.most_common(1)[0][0] if counted else max(self._rows.values(), default=0)
        sizes = {
            name: size
            for name, size in zip(self._rows, self._sizes, strict=True)
            if name not in found.unchecked
        }
        result = replace(
            found.result, rows=max(rows, found.result.rows), values=Counter(sizes) + found.result.values
        )

        # One bad id ends the job, so the data set's budget does not apply, and no gate is meant for a batch.
        verdict = Verdict([plan.contract], Budget(), [*self._layout.findings, *found.findings])
        verdict.conclude(result, plan.types, [({WHOLE}, result.rows, result.bad)], is_whole=False)
        run = {"device": self._layout.device, "seconds": round(self._seconds, 6)}
        document = verdict.document(run if self._number is None else run | {"batch": self._number})
        document["budget"] |= {"exceeded": [], "needed": None}
        for violation in document["violations"]:
            if hint := found.hints.get((violation["column"], violation["rule"])):
                violation["hint"] = f"{hint} {violation.get('hint', '')}".strip()
        return document

    def __str__(self) -> str:
        return ("" if self._number is None else f"Batch {self._number}: ") + super().__str__()

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, (self._document,)
