"""A run over data in memory: `validate`, and `split`, which gives a frame back in two."""

from __future__ import annotations

import math
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from datacheck.check.cleaner import Cleaner
from datacheck.check.rejects import REASONS, REPAIRED, free_name, verdicts_in
from datacheck.check.repair import Repairer
from datacheck.check.result import Result
from datacheck.check.scanner import Scanner, Watch
from datacheck.columns.column import NO_ITEMS, Indices
from datacheck.columns.shape import shapes_of
from datacheck.findings import NOT_SCANNED, Finding
from datacheck.inputs.frames import Frame, TablePart, lies_on_a_gpu
from datacheck.inputs.objects import Streamed, spooled
from datacheck.inputs.part import Part
from datacheck.inputs.stream import StreamPart
from datacheck.output.quarantine import file_name, quarantine_at
from datacheck.plan.contract import Contract
from datacheck.plan.plan import make_plan
from datacheck.report.report import Report, ValidationFailed
from datacheck.report.vocabularies import copies_for
from datacheck.rules.backend import CpuBackend, check_device
from datacheck.rules.keys import RepeatedKey
from datacheck.run.budget import WHOLE
from datacheck.run.contracts import keys_of
from datacheck.run.engine import choose_backend
from datacheck.run.gates import GateSums
from datacheck.run.options import Options
from datacheck.run.outputs import Outputs
from datacheck.run.suspects import SuspectColumns
from datacheck.run.token_sample import sampled
from datacheck.run.verdict import Verdict
from datacheck.threads import Threads

if TYPE_CHECKING:
    from datacheck.inputs.resident.frames import ResidentFrame
    from datacheck.inputs.resident.part import ResidentPart

_UNNAMED = "frame"  # names the quarantine file of a frame


OpenPart = Callable[[], Part]
SetAside = Callable[
    [str | None], AbstractContextManager[Callable[[pa.RecordBatch], None]]
]  # by a part's name


class _FrameRun:
    """Each part is a DATA. Only one of several has a name."""

    def __init__(
        self,
        parts: Mapping[str | None, OpenPart],
        schema: pa.Schema,
        contract: Contract,
        options: Options,
        *,
        splitting: bool = False,
        resident: ResidentPart | None = None,
    ) -> None:
        """`resident` is the only part, if that lies on a GPU. What its screen brings over is judged here."""
        self._parts, self.threads = parts, Threads(options.threads, options.cancel)
        self._options, self._splitting = options, splitting
        self._watch, self._bad, self._lock = Watch(self._on_rows, self.threads.check), 0, threading.Lock()
        self._resident = resident
        self._backend, self._why = (
            (CpuBackend(), f"the frame lies on GPU {resident.device}")
            if resident
            else choose_backend(options.device, options.gpu_memory)
        )
        sources = {None: resident.in_small_groups} if resident else parts
        openers = {name: lambda make=make: nullcontext(make()) for name, make in sources.items()}
        self._contract, of_sample = sampled(contract, lambda: schema, openers)
        budget = options.budget(contract.schema.spec.max_bad)
        self.verdict = Verdict([self._contract], budget, [*self._contract.lint(), *of_sample])
        self._allowance = math.inf if budget.share else budget.rows  # until the number of rows is known
        self.bad_by_part: dict[str | None, int] = {}

    def scanner_for(self, part: Part) -> Scanner:
        return Scanner(
            make_plan(self._contract, shapes_of(part.schema)),
            part,
            self._backend,
            watch=self._watch,
            profile=self._options.profile,
            repair=self._splitting,
            keeps_rows=self._splitting or self._options.out is not None,
        )

    def scan(self, set_aside_for: SetAside, started: float, scanner: Scanner | None = None) -> Report:
        """`scanner` is for a caller that has made the only part's already."""
        verdict, out, schema = self.verdict, self._options.out, self._contract.schema
        total, types, counts = Result(), dict[str, str](), []
        gates, suspects = GateSums(schema), SuspectColumns()
        for (name, open_part), keys in zip(self._parts.items(), self._repeated_keys(), strict=True):
            if isinstance(part := open_part(), TablePart) or self._resident:
                self._allowance = verdict.budget.allowance(part.rows)
            own = scanner or self.scanner_for(part)
            verdict.add(replace(finding, file=name) for finding in own.findings if part.rows)
            if not part.rows and len(self._parts) > 1:
                verdict.add([Finding.error("empty_dataset", "This DATA holds no rows.", file=name)])
            with set_aside_for(name) as set_aside:
                result = own.scan(part, self.threads, set_aside, keys)
            total.add(result)
            types, self.bad_by_part[name] = own.plan.types | types, result.bad
            counts.append(
                ({WHOLE, name} if name and verdict.budget.share else {WHOLE}, result.rows, result.bad)
            )
            gates.add(dict.fromkeys(("data", "partition", "file"), name or ""), result.rows, result.summaries)
            suspects.add(result.summaries, name or "")
        verdict.complete = not self._watch.halt.is_set()
        # What is split is most often one partition of a data set, and may well be empty.
        verdict.conclude(total, types, counts, is_whole=not self._splitting)
        if verdict.complete and total.rows and not self._splitting:
            verdict.add(gates.findings(types))
        verdict.judge_profile(suspects, self._options.baselines, self.threads.count)
        contents = verdict.contents(
            time.perf_counter() - started,
            device="gpu" if self._resident else self._backend.name,
            device_reason=self._why,
            threads=self.threads.count,
            out=str(out) if out else None,
            copied_to_host=dict(sorted(self._resident.copied.items())) if self._resident else None,
        )
        return Report(contents, out)

    def _repeated_keys(self) -> list[list[RepeatedKey]]:
        # `split` is given one DATA at a time, and has nothing to be disjoint from.
        keys = [key for key in keys_of(self._contract) if not (self._splitting and key.is_across_data)]
        if not keys:
            return [[] for _ in self._parts]

        from datacheck.run.key_tasks import KeyedPart
        from datacheck.run.keys import KeySearch, scratch_folder

        def map_here(work: Callable[[Any, Any], Any], items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
            return self.threads.in_order(lambda item: (item, work(self, item)), items)

        parts = [KeyedPart(data, open_part) for data, open_part in enumerate(self._parts.values())]
        with scratch_folder(None) as scratch:
            found = KeySearch(map_here, self._options.memory, scratch).run(keys, parts)
        self.verdict.add(found.findings)
        return found.rules

    def _on_rows(self, name: str | None, rows: int, bad: int, share: float) -> None:
        with self._lock:
            self._bad += bad
        if self._options.fail_fast and (not self.verdict.ok or self._bad > self._allowance):
            self._watch.halt.set()


def validate_table(table: pa.Table, contract: Contract, options: Options, started: float) -> Report:
    part = TablePart(table)
    return _validate({None: lambda: part}, table.schema, contract, options, started)


def validate_frame(
    frame: Frame | ResidentFrame, contract: Contract, options: Options, started: float
) -> Report:
    all_columns = options.out is not None
    if part := _resident_part(frame, contract, options, all_columns):
        return _validate({None: lambda: part}, part.schema, contract, options, started, part)
    table = frame.to_arrow(contract.declarations, all_columns=all_columns)
    return validate_table(table, contract, options, started)


def _resident_part(
    frame: Frame | ResidentFrame, contract: Contract, options: Options, all_columns: bool
) -> ResidentPart | None:
    """None if the frame is on the host, is to be checked there, or has no value to check."""
    check_device(options.device)
    if not lies_on_a_gpu(frame) or options.device == "cpu" or not options.screen:
        return None
    from datacheck.inputs.resident.part import ResidentPart

    needed = frame.needed(contract.declarations, all_columns)
    keys = {name for key in keys_of(contract) for name in key.reads}
    return ResidentPart(frame, needed, keys, options.gpu_memory) if frame.rows and any(needed) else None


def validate_streams(
    streams: Sequence[Streamed], schema: pa.Schema, contract: Contract, options: Options, started: float
) -> Report:
    """`schema` is that of the first."""

    def open_part(data: Streamed) -> Part:
        return StreamPart(data.stream(), options.memory, data.name)

    with ExitStack() as stack:
        if contract.declares_tokens or keys_of(contract):  # The sample and the search read ahead of the scan.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="datacheck-")))
            streams = [
                data if data.is_repeatable else spooled(data, folder / str(at))
                for at, data in enumerate(streams)
            ]
        parts: dict[str | None, OpenPart] = {data.name: partial(open_part, data) for data in streams}
        return _validate(parts, schema, contract, options, started)


def _validate(
    parts: Mapping[str | None, OpenPart],
    schema: pa.Schema,
    contract: Contract,
    options: Options,
    started: float,
    resident: ResidentPart | None = None,
) -> Report:
    run = _FrameRun(parts, schema, contract, options, resident=resident)
    with ExitStack() as stack:
        outputs = Outputs.open(stack, options.out, None, run.threads) if options.out else None
        stack.enter_context(run.threads)
        report = run.scan(
            lambda name: quarantine_at(outputs.quarantine / file_name(name or _UNNAMED) if outputs else None),
            started,
        )
        if outputs:
            outputs.keep_vocabularies(copies_for(report._contents, run.verdict.contracts), options.baselines)
            outputs.publish(report, {name or _UNNAMED: bad for name, bad in run.bad_by_part.items() if bad})
    return report


def split_frame(
    frame: Frame | ResidentFrame, contract: Contract, options: Options, started: float
) -> tuple[Any, Any, Report]:
    resident = _resident_part(frame, contract, options, all_columns=False)
    if resident:
        resident.expect_split()
    part = resident or TablePart(frame.to_arrow(contract.declarations, all_columns=False))
    run = _FrameRun({None: lambda: part}, part.schema, contract, options, splitting=True, resident=resident)
    scanner = run.scanner_for(part)
    repairer = scanner.repairer
    added = pa.schema(REASONS | ({REPAIRED: pa.bool_()} if repairer else {}))
    rejects: list[pa.RecordBatch] = []

    def set_aside(rows: pa.RecordBatch) -> None:
        """A frame on a GPU is repaired from these rows. Any other has its own at hand."""
        rejects.append(rows if repairer and lies_on_a_gpu(frame) else rows.select(added.names))

    with run.threads:
        report = run.scan(lambda _: nullcontext(set_aside), started, scanner)
    if any(finding.code in NOT_SCANNED for finding in run.verdict.findings):
        raise ValidationFailed(report)  # no row can be called good

    verdicts = [verdicts_in(batch) for batch in rejects]
    keep = np.ones(part.rows, bool)
    for rows, repaired in verdicts:
        keep[rows[~repaired]] = False
    reasons = pa.Table.from_batches([batch.select(added.names) for batch in rejects], added)
    bad = frame.rejected(np.concatenate([NO_ITEMS, *(rows for rows, _ in verdicts)]), reasons, free_name)
    repairer = repairer if run.verdict.result.repaired else None
    if lies_on_a_gpu(frame):
        return frame.kept(keep, *_mended(rejects, repairer)), bad, report

    cleaner, pieces = Cleaner(iter(verdicts), repairer), cast(TablePart, part).pieces
    good = pa.Table.from_batches([kept for piece in pieces for kept in cleaner.next(piece)], part.schema)
    return cast(Frame, frame).kept(keep, good, repairer.fields if repairer else ()), bad, report


def _mended(
    rejects: Sequence[pa.RecordBatch], repairer: Repairer | None
) -> tuple[Indices, dict[int, pa.Array]]:
    """The numbers of the repaired rows, and what they now hold in each field that may have changed."""
    if repairer is None:
        return NO_ITEMS, {}
    repaired = pa.concat_batches([batch.filter(batch[REPAIRED]) for batch in rejects])
    mended = repairer.mend(repaired)
    return verdicts_in(repaired)[0], {at: mended.column(at) for at in repairer.fields}
