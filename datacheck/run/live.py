"""A run over one live batch. It happens at every training step, so all that can be kept is kept."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from datacheck.check.result import Result
from datacheck.check.scanner import Scanner
from datacheck.findings import Finding
from datacheck.inputs.live.leaves import Leaves
from datacheck.inputs.live.part import BatchLayout, LivePart
from datacheck.lazy import cached_property
from datacheck.plan.contract import Contract
from datacheck.report.contents import Contents, Status
from datacheck.report.report import Report
from datacheck.rules.backend import CpuBackend, DeviceChoice, check_device
from datacheck.run.live_tokens import BatchTokens
from datacheck.run.quoting import Passages
from datacheck.run.verdict import Verdict
from datacheck.schema.declaration import Declaration
from datacheck.schema.values import Budget

_NAMINGS_KEPT, _TYPINGS_KEPT = 32, 8


class _Prepared(NamedTuple):
    layout: BatchLayout
    scanner: Scanner
    tokens: BatchTokens | None


class BatchChecker:
    """One declaration, and the layouts of batch that it has met.

    Safe to use from several threads. It keeps neither a batch nor the model alive.
    """

    def __init__(self, declaration: Declaration | None, on_contract: Callable[[Contract], None]) -> None:
        self._declaration, self._on_contract = declaration, on_contract
        self._layouts: dict[tuple[Any, ...], list[_Prepared]] = {}

    def check(
        self,
        batch: Any,
        model: Any,
        names: Sequence[str | None] | None,
        device: DeviceChoice,
        number: int | None = None,
        tries_tokenizer: bool = True,
    ) -> BatchReport:
        started = time.perf_counter()
        check_device(device)
        (layout, scanner, tokens), part = self._read(Leaves(batch, names), model, device)
        result = scanner.scan_group(part, 0)
        findings, passages = part.reading.findings, {}
        if tokens:
            findings, passages = (
                findings + tokens.findings(part, tries_tokenizer),
                tokens.passages(part, result),
            )
        seconds = time.perf_counter() - started
        return BatchReport(layout, result, findings, passages, part.reading.copied, number, seconds)

    def _read(self, leaves: Leaves, model: Any, device: DeviceChoice) -> tuple[_Prepared, LivePart]:
        known = self._layouts.get(key := leaves.key(), [])
        for prepared in known:
            if part := prepared.layout.read(leaves, device):
                return prepared, part
        layout = BatchLayout(self._declaration, model, leaves, device)
        part = layout.read(leaves, device)
        assert part is not None
        tokens = BatchTokens(layout.plan) if layout.plan.tokens else None
        prepared = _Prepared(layout, Scanner(layout.plan, part, CpuBackend(), measure=False), tokens)
        self._on_contract(layout.plan.contract)
        if len(self._layouts) >= _NAMINGS_KEPT:
            self._layouts.clear()
        self._layouts[key] = [prepared, *known][:_TYPINGS_KEPT]
        return prepared, part


class BatchReport(Report):
    """It holds none of the batch's arrays, and its contents are worked out only if someone reads them."""

    _out = None

    def __init__(
        self,
        layout: BatchLayout,
        result: Result,
        findings: list[Finding],
        passages: Passages,
        copied: dict[str, str],
        number: int | None,
        seconds: float,
    ) -> None:
        self._layout, self._result, self._findings = layout, result, layout.findings + findings
        self._passages, self._copied, self._number, self._seconds = passages, copied, number, seconds

    @property
    def status(self) -> Status:
        has_errors = self._findings and any(finding.severity == "error" for finding in self._findings)
        return "failed" if self._result.bad or has_errors else "passed"

    @property
    def has_remarks(self) -> bool:
        return bool(self._findings or self._result.tallies)

    @cached_property
    def _contents(self) -> Contents:
        plan, result = self._layout.plan, self._result
        result.rows = max(result.rows, result.bad)  # A broken batch may have no rows to speak of.
        # One bad id ends the job, so the data set's budget does not apply, and no gate is meant for a batch.
        verdict = Verdict([plan.contract], Budget(), self._findings, passages=self._passages)
        verdict.conclude(result, plan.types, is_whole=False)
        device = self._layout.device
        copied = dict(sorted(self._copied.items())) if device == "gpu" else None
        contents = verdict.contents(self._seconds, device=device, batch=self._number, copied_to_host=copied)
        return replace(contents, budget=replace(contents.budget, exceeded=[], needed=None))

    def __str__(self) -> str:
        return ("" if self._number is None else f"Batch {self._number}: ") + super().__str__()

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, (self._document,)
