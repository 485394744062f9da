"""A run's folders: staging the clean copy, checking that no row is lost, and publishing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

from datacheck.errors import RetryableError
from datacheck.findings import Finding
from datacheck.inputs.discovery import Dataset
from datacheck.output import quarantine, side_files
from datacheck.output.folder import OutputFolder
from datacheck.report.report import HTML_FILE, JSON_FILE, Report
from datacheck.run.cleaning import Copy, copy_part
from datacheck.run.totals import FileCount
from datacheck.run.workers import LocalWorkers, RemoteWorkers
from datacheck.storage import Location
from datacheck.threads import Threads

SUCCESS = "_SUCCESS"


@dataclass
class Outputs:
    out: OutputFolder
    clean: OutputFolder | None
    threads: Threads
    _copied: dict[str, str] = field(default_factory=dict)  # the clean copy's files, with their origins

    @classmethod
    def open(cls, stack: ExitStack, out: Location, clean: Location | None, threads: Threads) -> Outputs:
        folders = OutputFolder(out, JSON_FILE), OutputFolder(clean, SUCCESS) if clean else None
        for folder in filter(None, folders):
            stack.enter_context(folder)
        return cls(*folders, threads)

    @property
    def quarantine(self) -> Location:
        return self.out.staging / quarantine.FOLDER

    def stage_clean_copy(
        self, dataset: Dataset, files: list[FileCount], workers: LocalWorkers | RemoteWorkers
    ) -> list[Finding]:
        clean = self.clean
        assert clean is not None
        # With --resume, a copy that was made from the same result and has not been touched since stays.
        places = {file.part.name: clean.location / file.part.name for file in files}
        outdated = [
            file
            for file in files
            if not file.key or clean.origin_of(file.part.name) != _origin(file, places[file.part.name])
        ]
        places |= {file.part.name: clean.staging / file.part.name for file in outdated}
        outdated.sort(key=lambda file: not (file.bad or file.repaired))  # the slow ones first
        copies = (Copy(file, places[file.part.name]) for file in outdated)
        findings = [finding for _, finding in workers.map(copy_part, copies) if finding]
        if findings:
            return findings

        rewritten = [file for file in outdated if file.bad or file.repaired]
        self._each(lambda file: _confirm_rows(places[file.part.name], file.rows - file.bad), rewritten)
        self._copied = {
            file.part.name: _origin(file, places[file.part.name]) if file.key else "" for file in files
        }
        for name, location in side_files.companions(dataset).items():
            if name not in places:
                location.copy_to(clean.staging / name)
                self._copied[name] = ""
        rows = {file.part.name: file.rows - file.bad for file in files}
        for name, content in side_files.rewritten(dataset, places, rows, clean.location, findings):
            (clean.staging / name).write(content)
            self._copied[name] = ""
        return findings

    def publish(self, report: Report, quarantined: dict[str, int]) -> None:
        """`quarantined` has the number of rows set aside from each input that has any."""
        names = {quarantine.file_name(name): rows for name, rows in quarantined.items()}
        self._each(lambda name: _confirm_rows(self.quarantine / name, names[name]), names)
        (self.out.staging / HTML_FILE).write(report.to_html().encode())
        (self.out.staging / JSON_FILE).write(report.to_json().encode())
        incoming = {
            self.out: dict.fromkeys([HTML_FILE, *(f"{quarantine.FOLDER}/{name}" for name in names)], "")
        }
        if self.clean and report.ok:
            (self.clean.staging / SUCCESS).write(b"")
            incoming[self.clean] = self._copied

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

    def _each(self, work: Callable[..., object], items: Iterable[object]) -> None:
        for _ in self.threads.in_order(work, items):
            pass


def _origin(file: FileCount, copy: Location) -> str:
    info = copy.info()
    return f"{file.key}-{info.size}-{info.mtime_ns if copy.is_local else ''}"


def _confirm_rows(location: Location, expected: int) -> None:
    try:
        stored = quarantine.stored_rows(location)
    except FileNotFoundError:
        raise RetryableError(
            f"{location} is missing, so nothing was published. Do all workers share that folder?"
        ) from None
    if stored != expected:
        raise RetryableError(
            f"{location} holds {stored:,} rows instead of {expected:,}, so nothing was published."
        )
