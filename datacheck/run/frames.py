"""A run over a frame: `validate`, and `split`, which gives the frame back in two."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.check.cleaner import Cleaner
from datacheck.check.rejects import REASONS, REPAIRED, free_name, verdicts_in
from datacheck.check.scanner import Scanner, Watch
from datacheck.columns.column import NO_ITEMS
from datacheck.columns.shape import shapes_of
from datacheck.findings import NOT_SCANNED
from datacheck.inputs.frames import Frame, TablePart
from datacheck.output.quarantine import quarantine_at
from datacheck.plan.contract import Contract
from datacheck.plan.plan import make_plan
from datacheck.report.report import Report, ValidationFailed
from datacheck.run.engine import choose_backend
from datacheck.run.options import Options
from datacheck.run.outputs import Outputs
from datacheck.run.suspects import SuspectColumns
from datacheck.run.token_sample import sampled
from datacheck.run.verdict import Verdict
from datacheck.threads import Threads

_QUARANTINE_FILE = "frame.parquet"


class _FrameRun:
    def __init__(self, table: pa.Table, contract: Contract, options: Options, *, splitting: bool) -> None:
        self.part, self.threads = TablePart(table), Threads(options.threads, options.cancel)
        self._options, self._splitting = options, splitting
        self._watch, self._bad, self._lock = Watch(self._on_rows, self.threads.check), 0, threading.Lock()
        backend, self._why = choose_backend(options.device, options.gpu_memory)
        contract, of_sample = sampled(contract, lambda: table.schema, {None: lambda: nullcontext(self.part)})
        self.scanner = Scanner(
            make_plan(contract, shapes_of(table.schema)),
            self.part,
            backend,
            watch=self._watch,
            profile=options.profile,
            repair=splitting,
            keeps_rows=splitting or options.out is not None,
        )
        findings = [*contract.lint(), *of_sample, *(self.scanner.findings if len(table) else ())]
        self.verdict = Verdict([contract], options.budget(contract.schema.spec.max_bad), findings)

    def scan(self, set_aside: Callable[[pa.RecordBatch], None], started: float) -> Report:
        verdict, out = self.verdict, self._options.out
        result = self.scanner.scan(self.part, self.threads, set_aside)
        verdict.complete = not self._watch.halt.is_set()
        # What is split is most often one partition of a data set, and may well be empty.
        verdict.conclude(result, self.scanner.plan.types, is_whole=not self._splitting)
        suspects = SuspectColumns()
        suspects.add(result.summaries)
        verdict.judge_profile(suspects, self._options.baselines, self.threads.count)
        contents = verdict.contents(
            time.perf_counter() - started,
            device=self.scanner.backend.name,
            device_reason=self._why,
            threads=self.threads.count,
            out=str(out) if out else None,
        )
        return Report(contents, out)

    def _on_rows(self, name: str | None, rows: int, bad: int, share: float) -> None:
        with self._lock:
            self._bad += bad
        must_fail = not self.verdict.ok or self._bad > self.verdict.budget.allowance(self.part.rows)
        if self._options.fail_fast and must_fail:
            self._watch.halt.set()


def validate_table(table: pa.Table, contract: Contract, options: Options, started: float) -> Report:
    run = _FrameRun(table, contract, options, splitting=False)
    with ExitStack() as stack:
        outputs = Outputs.open(stack, options.out, None, run.threads) if options.out else None
        stack.enter_context(run.threads)
        with quarantine_at(outputs.quarantine / _QUARANTINE_FILE if outputs else None) as set_aside:
            report = run.scan(set_aside, started)
        if outputs:
            outputs.publish(report, {_QUARANTINE_FILE: bad} if (bad := run.verdict.result.bad) else {})
    return report


def split_frame(
    frame: Frame, contract: Contract, options: Options, started: float
) -> tuple[Any, Any, Report]:
    table = frame.to_arrow(contract.declarations, all_columns=False)
    run = _FrameRun(table, contract, options, splitting=True)
    repairer = run.scanner.repairer
    added = pa.schema(REASONS | ({REPAIRED: pa.bool_()} if repairer else {}))
    reasons: list[pa.RecordBatch] = []
    with run.threads:
        report = run.scan(lambda rejected: reasons.append(rejected.select(added.names)), started)
    if any(finding.code in NOT_SCANNED for finding in run.verdict.findings):
        raise ValidationFailed(report)  # no row can be called good

    verdicts = [verdicts_in(batch) for batch in reasons]
    cleaner = Cleaner(iter(verdicts), repairer)
    good = pa.Table.from_batches(
        [kept for piece in run.part.pieces for kept in cleaner.next(piece)], table.schema
    )
    keep = np.ones(len(table), bool)
    for rows, repaired in verdicts:
        keep[rows[~repaired]] = False
    changed = repairer.fields if repairer and run.verdict.result.repaired else ()
    rejected = np.concatenate([NO_ITEMS, *(rows for rows, _ in verdicts)])
    bad = frame.rejected(rejected, pa.Table.from_batches(reasons, added), free_name)
    return frame.kept(keep, good, changed), bad, report
