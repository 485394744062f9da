"""A run over files, from the first footer to the published report."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from datacheck import measures
from datacheck.check.result import FileResult
from datacheck.check.scanner import Watch
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.inputs.json_shards import with_shared_types
from datacheck.inputs.side_files import check_side_files
from datacheck.inputs.stream import StreamPart
from datacheck.output.overlap import refuse_overlaps
from datacheck.parquet.decoder import Unreadable
from datacheck.plan.contract import Contract
from datacheck.progress import Progress
from datacheck.report.contents import FileRows, ReadTable, ScreenShares
from datacheck.report.report import Report
from datacheck.report.vocabularies import copies_for
from datacheck.run import budget as budgets
from datacheck.run.contracts import keys_of
from datacheck.run.engine import Engine, Job
from datacheck.run.files import scan_part
from datacheck.run.gates import GateSums, missing_partitions, place_of
from datacheck.run.options import Options
from datacheck.run.outputs import Outputs
from datacheck.run.small_files import scan_parts
from datacheck.run.totals import Totals
from datacheck.run.verdict import Verdict
from datacheck.run.workers import LocalWorkers, workers_for
from datacheck.storage import Location, open_source
from datacheck.storage.remote import SMALL_FILE_BYTES
from datacheck.threads import Threads

_MOST_IO_THREADS = 1_024
_SHARE_FOR_FETCHED_FILES = 0.25  # of the memory


def validate_files(
    dataset: Dataset,
    contracts: Sequence[Contract],
    findings: Iterable[Finding],
    options: Options,
    started: float,
) -> Report:
    """`contracts` has one for each DATA, and `findings` are those of the declarations."""
    folders = {"--out": options.out, "--clean": options.clean, "--state": options.state}
    if options.out or options.state:
        refuse_overlaps(dataset, {option: folder for option, folder in folders.items() if folder})
    verdict = Verdict(
        contracts, options.budget(contracts[0].schema.spec.max_bad), [*findings, *dataset.unscanned()]
    )

    with ExitStack() as stack:
        threads = Threads(options.threads, options.cancel, _io_count(options))
        outputs = Outputs.open(stack, options.out, options.clean, threads) if options.out else None
        stack.enter_context(threads)  # left first: the folders are tidied only once no thread writes
        run = _DatasetRun(dataset, verdict, options, threads, outputs)
        stack.callback(run.workers.close)
        run.share_json_types()
        run.find_repeated_keys()
        run.scan()
        files = [run.totals.files[name] for name in sorted(run.totals.files)]
        if outputs and outputs.clean and verdict.ok:
            outputs.stage_clean_copy(dataset, run.totals, verdict, run.workers)
        if verdict.complete:
            unreadable = {finding.file for finding in verdict.findings if finding.code == "unreadable_file"}
            verdict.add(
                finding for finding in dataset.changes_since_listed() if finding.file not in unreadable
            )
        if outputs and verdict.ok:
            verdict.add(outputs.removals())
        report = Report(verdict.contents(time.perf_counter() - started, **run.describe()), options.out)
        if outputs:
            quarantined = {file.part.name: rows for file in files if (rows := file.bad + file.repaired)}
            outputs.keep_vocabularies(copies_for(report._contents, contracts), options.baselines)
            outputs.publish(report, quarantined, {file.part.name: file.key for file in files})
        if run.accepted and report.ok:
            run.accepted.accept_all()
        if options.state and options.out and options.out.holds(options.state):
            from datacheck.run.resume import others_in

            threads.request_each(Location.delete, others_in(options.state, dataset.parts, run.pack))
    return report


def _io_count(options: Options) -> int:
    """Each of these threads may hold a small file, so they yield to the memory."""
    if not 1 <= options.io_threads <= _MOST_IO_THREADS:
        raise UsageError(f"--io-threads is from 1 to {_MOST_IO_THREADS:,}, not {options.io_threads}.")
    fitting = int(_SHARE_FOR_FETCHED_FILES * options.memory.total) // SMALL_FILE_BYTES
    return max(1, min(options.io_threads, fitting))


class _DatasetRun:
    def __init__(
        self, dataset: Dataset, verdict: Verdict, options: Options, threads: Threads, outputs: Outputs | None
    ) -> None:
        self._dataset, self._verdict, self._options = dataset, verdict, options
        self.totals = Totals(verdict.contracts, for_a_copy=options.clean is not None)
        self._gates = GateSums(verdict.contracts[0].schema)
        self.accepted = None
        if options.state and options.budget_new_files:
            from datacheck.run.accepted import AcceptedFiles

            self.accepted = AcceptedFiles(options.state, dataset)
        self._threads, self._suspects = threads, None
        if options.profile:
            from datacheck.run.suspects import SuspectColumns

            self._suspects = SuspectColumns()
        self._watch = Watch(self._on_rows, threads.check)
        self._files = {file.name: file for file in dataset.parts}
        self._tripwire: budgets.Tripwire | None = None
        self._bytes = sum(part.size for part in dataset.parts)
        self._progress = Progress(0.0, 0, 0)
        self._lock = threading.Lock()
        job = Job(
            tuple(verdict.contracts),
            options.device,
            options.gpu_memory,
            options.screen,
            options.profile,
            repair=options.clean is not None,
            quarantine=outputs.quarantine if outputs else None,
            state=options.state,
            memory=options.memory,
        )
        self._outputs = outputs
        self.pack = None
        if options.state and not options.state.is_local:
            from datacheck.run.resume import Pack

            self.pack = Pack(job, [root.given for root in dataset.roots])
        self.workers = workers_for(options.executor, job, threads, self._watch)

    def share_json_types(self) -> None:
        options, contracts = self._options, self._verdict.contracts
        self._dataset = with_shared_types(
            self._dataset,
            options.memory,
            self.workers.map,
            lambda name: any(contract.declares_integers(name) for contract in contracts),
            options.state / "json-types" if options.state else None,
        )

    def find_repeated_keys(self) -> None:
        """Note in each part which of its rows break `unique` or `disjoint`."""
        dataset, options, contract = self._dataset, self._options, self._verdict.contracts[0]
        if not (keys := keys_of(contract)):
            return
        from datacheck.run.key_tasks import KeyedPart
        from datacheck.run.keys import KeySearch, scratch_folder

        order = list(dict.fromkeys(root.given for root in dataset.roots))
        files = sorted(dataset.parts, key=lambda file: file.root)
        parts = [
            KeyedPart(
                order.index(dataset.roots[file.root].given),
                file,
                frozenset(key for key, _ in file.partition if contract.declares_text(key)),
            )
            for file in files
        ]
        # A store is no place for many small reads, unless a cluster leaves no choice.
        shared = self._outputs.out.staging if self._outputs else None
        is_usable = shared is not None and (shared.is_local or options.executor is not None)
        saved = options.state / "keys" if options.state else None
        with scratch_folder(shared if is_usable else None) as scratch:
            found = KeySearch(self.workers.map, options.memory, scratch, saved).run(keys, parts)
        if saved and options.out and options.out.holds(saved):
            for name in saved.files().keys() - {name + end for name in found.saved for end in ("", ".index")}:
                (saved / name).delete()
        self._verdict.add(found.findings)
        repeats = {file.name: tuple(rules) for file, rules in zip(files, found.rules, strict=True)}
        self._dataset = replace(
            dataset, parts=tuple(replace(file, repeats=repeats[file.name]) for file in dataset.parts)
        )

    def scan(self) -> None:
        dataset, verdict, halt = self._dataset, self._verdict, self._watch.halt
        if self._options.fail_fast:
            needs_rows = dataset.parts if verdict.budget.share else ()
            rows = {part.name: count for part, count in self.workers.map(_count_rows, needs_rows)}
            self._tripwire = budgets.Tripwire(dataset, verdict.budget, rows, halt)
            if not verdict.ok:
                halt.set()
        with closing(self._results()) as results:
            for part, scanned in results:
                if self.pack:
                    self.pack.keep(part, scanned)
                summaries = scanned.result.summaries
                if self._suspects:
                    self._suspects.add(summaries, dataset.data_of(part), dict(part.partition_values))
                if self._gates.has_gates:
                    self._gates.add(place_of(part, dataset), scanned.result.rows, summaries)
                if self.totals.add(part, scanned) and self._options.fail_fast:
                    halt.set()
                if not self._options.state:  # a saved result must stand alone
                    self._watch.settled |= measures.settled(self.totals.result.summaries)

        verdict.complete = not halt.is_set()
        verdict.add(self.totals.findings())
        if verdict.complete:
            if self.pack:
                self.pack.save()
            verdict.add(self._gates.findings(self.totals.types))
            filled = {file.part.partition_values for file in self.totals.files.values() if file.rows}
            verdict.add(missing_partitions(verdict.contracts[0].schema, filled, dataset.partitions))
            verdict.add(check_side_files(dataset, self.totals.footprints))
            for name in dataset.folders_without_parts():
                verdict.add([Finding.error("empty_dataset", "This DATA holds no data file.", file=name)])
        files = self.totals.files.values()
        counts = [(self._scopes_of(file.part), file.rows, file.bad) for file in files]
        verdict.conclude(self.totals.result, self.totals.types, counts)
        if self._suspects:
            verdict.judge_profile(self._suspects, self._options.baselines, self._threads.count)
        verdict.files = [
            FileRows(file.part.name, file.rows, file.bad)
            for file in sorted(files, key=lambda file: file.part.name)
        ]
        verdict.rows_by_file = self.totals.rows_by_file

    def _scopes_of(self, part: DataFile) -> set[str]:
        scopes = budgets.scopes_of(part, self._dataset, self._verdict.budget)
        has_share = self._verdict.budget.share is not None
        return scopes | self.accepted.scopes_of(part) if self.accepted and has_share else scopes

    def _results(self) -> Generator[tuple[DataFile, FileResult]]:
        unknown = []
        for part in self._dataset.parts:
            if (packed := self._packed_result(part)) is None:
                unknown.append(part)
            elif not self._watch.halt.is_set():
                self._on_rows(part.name, packed.result.rows, packed.result.bad, 1.0)
                yield part, packed
        with closing(self._scanned(unknown)) as results:
            for part, scanned in results:
                if not self.workers.watches_batches:
                    self._on_rows(part.name, scanned.result.rows, scanned.result.bad, 1.0)
                yield part, scanned

    def _packed_result(self, part: DataFile) -> FileResult | None:
        """One with quarantined rows serves only while those are still published."""
        packed = self.pack.result_of(part) if self.pack else None
        if packed and self._outputs and packed.result.bad + packed.result.repaired:
            return packed if self._outputs.keep_quarantine(part.name, packed.key) else None
        return packed

    def _scanned(self, parts: list[DataFile]) -> Generator[tuple[DataFile, FileResult]]:
        workers = self.workers
        unstarted = (part for part in parts if not self._watch.halt.is_set())
        if not isinstance(workers, LocalWorkers):
            return workers.map(scan_part, unstarted)
        if all(place.is_local for place in (self._dataset.parent, self._options.state) if place):
            return workers.map_files(scan_parts, parts)
        listed = self._options.state.files() if self._options.state and parts else None
        return workers.map_waiting(partial(scan_part, listed_state=listed), unstarted)

    def _on_rows(self, name: str | None, rows: int, bad: int, share_of_file: float) -> None:
        part = self._files[name or ""]
        if self._tripwire:
            self._tripwire.count(part, bad)
        if self._options.progress:
            with self._lock:
                share = self._progress.share + share_of_file * part.size / max(self._bytes, 1)
                self._progress = Progress(
                    min(share, 1.0), self._progress.rows + rows, self._progress.bad + bad
                )
                self._options.progress(self._progress)

    def describe(self) -> dict[str, Any]:
        options, result = self._options, self.totals.result
        values = sum(result.values.values())
        return self.workers.describe() | {
            "data": [str(root.given) for root in self._dataset.roots],
            "tables": [ReadTable(str(root.given), *root.table) for root in self._dataset.roots if root.table]
            or None,
            "bytes": self._bytes,
            "out": options.out and str(options.out),
            "clean": str(options.clean) if options.clean and self._verdict.ok else None,
            "clean_withheld": bool(options.clean) and not self._verdict.ok,
            "resumed_files": self.totals.resumed,
            "screen": ScreenShares(
                cleared=1 - sum(result.left.values()) / values if values else 0.0,
                left={why: count / values for why, count in result.left.most_common() if count},
            ),
        }


def _count_rows(engine: Engine, found: DataFile) -> int:
    try:
        with open_source(found.location) as source, engine.open(found, source) as part:
            return sum(map(len, part.stream.batches)) if isinstance(part, StreamPart) else part.rows
    except (Unreadable, FileNotFoundError):
        return 0
