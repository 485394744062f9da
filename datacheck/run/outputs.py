"""A run's folders: staging the clean copy, checking that no row is lost, and publishing."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from datacheck.check.result import Result
from datacheck.errors import DatacheckError, RetryableError, UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import Dataset
from datacheck.inputs.roles import SUCCESS
from datacheck.measures.gates import Average, judge_gates
from datacheck.output import quarantine, side_files
from datacheck.output.folder import OutputFolder
from datacheck.report.report import HTML_FILE, JSON_FILE, Report
from datacheck.run.cleaning import Copy, copy_part, measure_copy
from datacheck.run.totals import FileCount, Totals
from datacheck.run.verdict import Verdict
from datacheck.run.workers import Workers
from datacheck.storage import Location
from datacheck.threads import Threads


@dataclass
class Outputs:
    out: OutputFolder
    clean: OutputFolder | None
    threads: Threads
    _copied: dict[str, str] = field(default_factory=dict)  # the clean copy's files, with their origins

    @classmethod
    def open(cls, stack: ExitStack, out: Location, clean: Location | None, threads: Threads) -> Outputs:
        publication = uuid.uuid4().hex
        outputs = cls(
            stack.enter_context(OutputFolder(out, JSON_FILE, publication, holds_data=False)),
            stack.enter_context(OutputFolder(clean, SUCCESS, publication, holds_data=True))
            if clean
            else None,
            threads,
        )
        outputs._settle()
        stack.push(outputs._settle_at_the_end)
        return outputs

    def _settle(self) -> bool:
        """Finish or undo a publication that was cut short, in both folders alike. True if it now stands."""
        name, stands = self.out.publication()
        if name and not stands and self.clean and self.clean.publication() == (name, True):
            self.out.finish()  # Trainers may be reading the new copy already.
            stands = True
        for folder in filter(None, (self.out, self.clean)):
            folder.tidy()
        return stands

    def _settle_at_the_end(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            outcome = "The new output was published whole." if self._settle() else "Nothing was published."
        except DatacheckError:
            outcome = "The next run into these folders will finish or undo what this one left."
        if error is not None and not isinstance(error, UsageError):
            error.add_note(outcome)

    @property
    def quarantine(self) -> Location:
        return self.out.staging / quarantine.FOLDER

    def stage_clean_copy(self, dataset: Dataset, totals: Totals, verdict: Verdict, workers: Workers) -> None:
        """What goes wrong with it is added to the verdict."""
        clean, files = self.clean, [totals.files[name] for name in sorted(totals.files)]
        assert clean is not None
        # With --resume, a copy that was made from the same result and has not been touched since stays.
        places = {file.copy_name: clean.location / file.copy_name for file in files}
        outdated = [
            file
            for file in files
            if not file.key or clean.origin_of(file.copy_name) != _origin(file, places[file.copy_name])
        ]
        places |= {file.copy_name: clean.staged(file.copy_name) for file in outdated}
        outdated.sort(key=lambda file: not file.is_rewritten)  # the slow ones first
        copies = (Copy(file, places[file.copy_name]) for file in outdated)
        verdict.findings += [finding for _, finding in workers.map(copy_part, copies) if finding]
        if not verdict.ok:
            return

        rewritten = [file for file in outdated if file.is_rewritten]
        self._each(lambda file: _confirm_rows(places[file.copy_name], file.rows - file.bad), rewritten)
        verdict.add(_gates_of_the_copy(totals, places, workers))
        self._copied = {
            file.copy_name: _origin(file, places[file.copy_name]) if file.key else "" for file in files
        }
        for name, location in side_files.companions(dataset).items():
            if name not in places:
                location.copy_to(clean.staged(name))
                self._copied[name] = ""
        rows, findings = {file.copy_name: file.rows - file.bad for file in files}, list[Finding]()
        for name, content in side_files.rewritten(dataset, places, rows, clean.location, findings):
            clean.staged(name).write(content)
            self._copied[name] = ""
        verdict.add(findings)

    def publish(self, report: Report, quarantined: dict[str, int]) -> None:
        """`quarantined` has the number of rows set aside from each input that has any."""
        names = {quarantine.file_name(name): rows for name, rows in quarantined.items()}
        self._each(lambda name: _confirm_rows(self.quarantine / name, names[name]), names)
        self.out.staged(HTML_FILE).write(report.to_html().encode())
        self.out.staged(JSON_FILE).write(report.to_json().encode())
        incoming = {
            self.out: dict.fromkeys([HTML_FILE, *(f"{quarantine.FOLDER}/{name}" for name in names)], "")
        }
        if self.clean and report.ok:
            self.clean.staged(SUCCESS).write(b"")
            incoming[self.clean] = self._copied
        for folder in incoming:
            folder.sync_staged(self._each)

        self.threads.check()
        # Both markers go first, so that a clean copy is never whole beside another run's report.
        for folder, files in incoming.items():
            folder.begin(files)
        if self.clean and not report.ok:
            self.clean.withdraw()
        for folder in incoming:
            folder.place(self._each)
        for folder in reversed(incoming):
            folder.finish()

    def _each(self, work: Callable[[Any], object], items: Iterable[Any]) -> None:
        for _ in self.threads.in_order(work, items):
            pass


def _gates_of_the_copy(totals: Totals, places: Mapping[str, Location], workers: Workers) -> Iterator[Finding]:
    rewritten = [Copy(file, places[file.copy_name]) for file in totals.files.values() if file.is_rewritten]
    if not rewritten:
        return
    of_copy = Result()
    of_copy.add(totals.untouched)
    has_gates = any(isinstance(summary, Average) for summary in totals.result.summaries.values())
    for _, result in workers.map(measure_copy, rewritten if has_gates else []):
        of_copy.add(result)
    rows = totals.result.rows - totals.result.bad
    for finding in judge_gates(totals.contracts[0].schema, totals.types, of_copy.summaries, rows):
        yield replace(finding, message=f"The clean copy would fail this gate. {finding.message}")


def _origin(file: FileCount, copy: Location) -> str:
    info = copy.info()
    origin = f"{file.key}-{info.size}-{info.mtime_ns if copy.is_local else ''}"
    return hashlib.sha256(origin.encode()).hexdigest()[:16]  # short, as the manifest is kept in file names


def _confirm_rows(location: Location, expected: int) -> None:
    try:
        stored = quarantine.stored_rows(location)
    except FileNotFoundError:
        raise RetryableError(f"{location} is missing. Do all workers share that folder?") from None
    if stored != expected:
        raise RetryableError(f"{location} holds {stored:,} rows instead of {expected:,}.")
