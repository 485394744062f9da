"""A run over a table in memory."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import pyarrow as pa

from datacheck.check.batches import BatchScanner
from datacheck.check.repair import Repairer
from datacheck.check.result import Result
from datacheck.columns.arrow import take_rows
from datacheck.output.quarantine import QuarantineWriter
from datacheck.parquet.decoder import rows_in_a_batch
from datacheck.plan.contract import Contract
from datacheck.plan.plan import plan_for_schema
from datacheck.report.report import Report
from datacheck.run.budget import WHOLE
from datacheck.run.engine import choose_backend
from datacheck.run.options import Options
from datacheck.run.outputs import Outputs
from datacheck.run.verdict import Verdict
from datacheck.threads import Threads

_NAME = "frame.parquet"


@dataclass(frozen=True)
class Piece:
    batch: pa.RecordBatch
    first_row: int
    rejected: pa.RecordBatch | None  # its bad and repaired rows, as quarantine holds them


class FrameScan:
    def __init__(
        self, table: pa.Table, contract: Contract, options: Options, *, splitting: bool = False
    ) -> None:
        self._table, self._options, self._splitting = table, options, splitting
        self._plan = plan = plan_for_schema(contract, table.schema, profile=options.profile)
        self._backend, self._why = choose_backend(options.device, options.gpu_memory)
        self.repairer = Repairer(plan) or None if splitting else None
        keeps_rows = splitting or options.out is not None
        self._scanner = BatchScanner(
            plan, plan.rules, plan.columns, plan.measures, self._backend, self.repairer, keeps_rows, None
        )
        findings = [*contract.lint(), *(plan.findings if len(table) else ())]
        self.verdict = Verdict([contract], options.budget(contract.schema.spec.max_bad), findings)

    def pieces(self, threads: Threads) -> Iterator[Piece]:
        """Scan, piece by piece. The verdict stands once the last has been taken."""
        table, verdict, total = self._table, self.verdict, Result()
        step = rows_in_a_batch(len(table), table.nbytes)
        batches = [batch for batch in table.to_batches(step) if len(batch)]
        numbered = zip(batches, accumulate(map(len, batches), initial=0), strict=False)
        with closing(threads.in_order(self._scan, numbered)) as results:
            for result, piece in results:
                threads.check()
                total.add(result)
                yield piece
                if self._options.fail_fast and (
                    not verdict.ok or total.bad > verdict.budget.allowance(len(table))
                ):
                    verdict.complete = False
                    break
        # What is split is most often one partition of a data set, and may well be empty.
        verdict.conclude(
            total, self._plan.types, [({WHOLE}, total.rows, total.bad)], is_whole=not self._splitting
        )

    def _scan(self, numbered: tuple[pa.RecordBatch, int]) -> tuple[Result, Piece]:
        batch, first = numbered
        rows = range(first, first + len(batch))
        result, rejected = self._scanner.scan(dict(enumerate(batch.columns)), rows, partial(take_rows, batch))
        return result, Piece(batch, first, rejected)

    def report(self, threads: Threads, started: float) -> Report:
        run = {"device": self._backend.name, "device_reason": self._why, "threads": threads.count}
        run |= {
            "out": self._options.out and str(self._options.out),
            "seconds": round(time.perf_counter() - started, 3),
        }
        return Report(self.verdict.document(run), self._options.out)


def validate_table(table: pa.Table, contract: Contract, options: Options, started: float) -> Report:
    scan = FrameScan(table, contract, options)
    with ExitStack() as stack:
        threads = Threads(options.threads, options.cancel)
        outputs = Outputs.open(stack, options.out, None, threads) if options.out else None
        stack.enter_context(threads)
        with QuarantineWriter(outputs.quarantine / _NAME) if outputs else nullcontext() as writer:
            for piece in scan.pieces(threads):
                if writer and piece.rejected is not None:
                    writer.write(piece.rejected)
        report = scan.report(threads, started)
        if outputs:
            outputs.publish(report, {_NAME: bad} if (bad := scan.verdict.result.bad) else {})
    return report
