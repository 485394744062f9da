"""A run's folders: staging the clean copy, checking that no row is lost, and publishing."""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from datacheck.errors import DatacheckError, RetryableError, UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import Dataset, for_each_file
from datacheck.inputs.formats.json_lines import JsonLines
from datacheck.inputs.roles import SUCCESS
from datacheck.lazy import cached_property
from datacheck.output import quarantine
from datacheck.output.folder import OutputFolder
from datacheck.report.report import HTML_FILE, JSON_FILE, Report
from datacheck.run.gates import GateSums, missing_partitions, of_gates, place_of
from datacheck.run.totals import FileCount, Totals
from datacheck.run.verdict import Verdict
from datacheck.run.workers import LocalWorkers, Workers
from datacheck.storage import Location
from datacheck.storage.local import Entry
from datacheck.storage.remote import SMALL_FILE_BYTES
from datacheck.threads import Threads

if TYPE_CHECKING:
    from datacheck.report.drift.judging import Baseline
    from datacheck.report.vocabularies import VocabularyCopy
    from datacheck.run.cleaning import Copy

_REMOVALS_NAMED = 20


@dataclass
class Outputs:
    out: OutputFolder
    clean: OutputFolder | None
    threads: Threads
    _copied: dict[str, str] = field(default_factory=dict)  # the clean copy's files, with their origins
    _unstaged: dict[str, FileCount] = field(default_factory=dict)  # those that the server copies into place
    _dataset: Dataset | None = None  # of the clean copy
    _earlier_copy: set[str] = field(default_factory=set)
    _vocabularies: dict[str, str] = field(default_factory=dict)  # their copies, with the key of each
    _kept_quarantine: set[str] = field(default_factory=set)  # the parts whose published rows stay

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

    @cached_property
    def _published_out(self) -> dict[str, Entry]:
        return self.out.published()

    def keep_quarantine(self, part_name: str, key: str) -> bool:
        """Let a part's published rows stay, if they were made from this result and are untouched."""
        name = _quarantine_name(part_name)
        if stays := _is_current(self.out, name, key, self._published_out):
            self._kept_quarantine.add(part_name)
        return stays

    def stage_clean_copy(self, dataset: Dataset, totals: Totals, verdict: Verdict, workers: Workers) -> None:
        """What goes wrong with it is added to the verdict."""
        from datacheck.run.cleaning import Copy

        clean, files = self.clean, [totals.files[name] for name in sorted(totals.files)]
        assert clean is not None
        # Empty JSON lines have no columns, and readers take a folder's columns from its first file.
        files = [file for file in files if file.rows or not isinstance(file.part.format, JsonLines)]
        # With --resume, a copy that was made from the same result and has not been touched since stays.
        entries = clean.published()
        self._dataset, self._earlier_copy = dataset, set(entries)
        outdated = [file for file in files if not _is_current(clean, file.copy_name, file.key, entries)]
        # On S3 a move is a second copy, so a file that is taken as it is goes straight to its place.
        self._unstaged = {
            file.copy_name: file
            for file in outdated
            if not file.is_rewritten
            and file.part.location.lists_etags
            and file.part.location.is_one_request_from(clean.location, file.part.size)
        }
        staged = [file for file in outdated if file.copy_name not in self._unstaged]
        places = {file.copy_name: clean.location / file.copy_name for file in files}
        places |= {name: file.part.location for name, file in self._unstaged.items()}
        places |= {file.copy_name: clean.staged(file.copy_name) for file in staged}
        verdict.findings += self._copy([Copy(file, places[file.copy_name]) for file in staged], workers)
        if not verdict.ok:
            return

        rewritten = [file for file in staged if file.is_rewritten]
        self._each(lambda file: _confirm_rows(places[file.copy_name], file.rows - file.bad), rewritten)
        verdict.add(_gates_of_the_copy(dataset, totals, places, workers))
        entries |= {name: Entry(file.part.size, ()) for name, file in self._unstaged.items()}
        waiting = clean.staging.listing()
        for file in staged:
            entries[file.copy_name] = waiting.get(places[file.copy_name].below(clean.staging), Entry(0, ()))
        self._copied = {file.copy_name: _origin(clean, file.key, entries[file.copy_name]) for file in files}
        from datacheck.output import side_files

        for name, location in side_files.companions(dataset).items():
            if name not in places:
                location.copy_to(clean.staged(name))
                self._copied[name] = ""
        rows, findings = {file.copy_name: file.rows - file.bad for file in files}, list[Finding]()
        for name, content in side_files.rewritten(dataset, places, rows, clean.location, findings):
            clean.staged(name).write(content)
            self._copied[name] = ""
        verdict.add(findings)

    def _copy(self, copies: list[Copy], workers: Workers) -> list[Finding]:
        from datacheck.run.cleaning import copy_part

        self._each(
            self._stage_quarantine, self._kept_quarantine & {copy.scanned.part.name for copy in copies}
        )
        copies = sorted(copies, key=lambda copy: not copy.scanned.is_rewritten)  # the slow ones first
        results: list[tuple[Copy, Finding | None]] = []
        if isinstance(workers, LocalWorkers):
            results += workers.map_waiting(copy_part, filter(_only_waits, copies))
            copies = [copy for copy in copies if not _only_waits(copy)]
        results += workers.map(copy_part, copies)
        return [finding for _, finding in results if finding]

    def _stage_quarantine(self, part_name: str) -> None:
        """A file is cleaned by its staged rows."""
        name = _quarantine_name(part_name)
        (self.out.location / name).copy_to(self.out.staging / name)

    def removals(self) -> Iterator[Finding]:
        """A warning for each file of the earlier clean copy that the staged one lacks."""
        message = (
            "It is removed from the clean copy: an earlier run wrote it, and it is not in this run's data."
        )
        removed = sorted(self._earlier_copy - self._copied.keys())
        return for_each_file(Finding.warning("removed_file", message), removed, _REMOVALS_NAMED)

    def keep_vocabularies(self, copies: Mapping[str, VocabularyCopy], baselines: Sequence[Baseline]) -> None:
        """Stage the vocabularies' files, so that a later run can tell growth from a refit."""
        self._vocabularies = {name: copy.key for name, copy in copies.items()}
        published = self._published_out if copies else {}

        def stage(name: str) -> None:
            twins = (each.out / name for each in baselines if each.out)
            source, target = copies[name].source, self.out.staged(name)
            if not any(_link_if_identical(twin, source, target) for twin in twins):
                source.copy_to(target)

        self._each(
            stage, [name for name in copies if not _is_current(self.out, name, copies[name].key, published)]
        )

    def publish(
        self, report: Report, quarantined: dict[str, int], keys: Mapping[str, str] | None = None
    ) -> None:
        """`quarantined` has the number of rows set aside from each input that has any.

        `keys` are those of their saved results, by which a later run may leave the rows in place.
        """
        self._each(
            lambda part: _confirm_rows(self.out.staging / _quarantine_name(part), quarantined[part]),
            quarantined.keys() - self._kept_quarantine,
        )
        waiting = self.out.staging.listing()
        entries = (self._published_out if self._kept_quarantine or self._vocabularies else {}) | waiting
        key_of = {_quarantine_name(part): (keys or {}).get(part, "") for part in quarantined}
        self.out.staged(HTML_FILE).write(report.to_html().encode())
        self.out.staged(JSON_FILE).write(report.to_json().encode())
        origins = {name: _origin(self.out, key, entries[name]) for name, key in key_of.items()}
        for name, key in self._vocabularies.items():
            written = waiting.get(self.out.staged(name).below(self.out.staging)) or entries[name]
            origins[name] = _origin(self.out, key, written)
        incoming = {self.out: {HTML_FILE: "", **origins}}
        if self.clean and report.ok:
            self.clean.staged(SUCCESS).write(b"")
            incoming[self.clean] = self._copied
        for folder in incoming:
            folder.sync_staged(self._each)

        self.threads.check()
        # Both markers go first, so that a clean copy is never whole beside another run's report.
        for folder, names in incoming.items():
            folder.begin(names)
        if self.clean and not report.ok:
            self.clean.withdraw()
        unstaged = {name: file.part.location.copy_to for name, file in self._unstaged.items()}
        for folder in incoming:
            folder.place(self._each, unstaged if folder is self.clean else {})
        if unstaged and self.clean in incoming:
            self._refuse_late_changes()
        for folder in reversed(incoming):
            folder.finish()

    def _refuse_late_changes(self) -> None:
        """The server copied these files after the verdict. Not every server can copy on a condition."""
        assert self._dataset is not None
        if change := next(self._dataset.changes_since_listed(), None):
            raise RetryableError(f"{change.file} is no longer as it was scanned. {change.message}")

    def _each(self, work: Callable[[Any], object], items: Iterable[Any]) -> None:
        if all(folder.location.is_local for folder in (self.out, self.clean) if folder):
            for _ in self.threads.in_order(work, items):
                pass
        else:
            self.threads.request_each(work, items)


def _quarantine_name(part_name: str) -> str:
    return f"{quarantine.FOLDER}/{quarantine.file_name(part_name)}"


def _link_if_identical(twin: Location, source: Location, target: Location) -> bool:
    """Two output folders can share a file, as we replace our files and never write into them."""
    import filecmp

    with suppress(OSError):  # It is not there, or is on another disk.
        are_local = twin.is_local and source.is_local and target.is_local
        if are_local and filecmp.cmp(twin.path, source.path, shallow=False):
            target.parent.make_folder()
            os.link(twin.path, target.path)
            return True
    return False


def _only_waits(copy: Copy) -> bool:
    """Whether it is a few slow requests, which take neither a core nor much memory."""
    part = copy.scanned.part
    is_remote = not (part.location.is_local and copy.target.is_local)
    return is_remote and not copy.scanned.is_rewritten and part.size <= SMALL_FILE_BYTES


def _gates_of_the_copy(
    dataset: Dataset, totals: Totals, places: Mapping[str, Location], workers: Workers
) -> Iterator[Finding]:
    from datacheck.run.cleaning import Copy

    schema = totals.contracts[0].schema
    sums, files = GateSums(schema, whole=True), totals.files.values()
    rewritten = [Copy(file, places[file.copy_name]) for file in files if file.is_rewritten and file.rows]
    if not (rewritten and (sums.has_gates or schema.spec.partitions)):
        return
    for file in files:
        sums.add(place_of(file.part, dataset), file.rows - file.bad, file.gates)
    from datacheck.run.cleaning import measure_copy

    for copy, result in workers.map(measure_copy, rewritten if of_gates(totals.result.summaries) else []):
        sums.add(place_of(copy.scanned.part, dataset), 0, result.summaries)
    filled = {file.part.partition_values for file in files if file.rows > file.bad}
    for finding in *sums.findings(totals.types), *missing_partitions(schema, filled, dataset.partitions):
        yield replace(finding, message=f"The clean copy would fail this gate. {finding.message}")


def _is_current(folder: OutputFolder, name: str, key: str, published: Mapping[str, Entry]) -> bool:
    return bool(key) and name in published and folder.origin_of(name) == _origin(folder, key, published[name])


def _origin(folder: OutputFolder, key: str, written: Entry) -> str:
    """A digest of a result and of the file made from it. Only on a local disk does a move keep the time."""
    if not key:
        return ""
    origin = (
        f"{key}-{written.size}-{written.version[0] if folder.location.is_local and written.version else ''}"
    )
    return hashlib.sha256(origin.encode()).hexdigest()[:16]  # short, as the manifest is kept in file names


def _confirm_rows(location: Location, expected: int) -> None:
    try:
        stored = quarantine.stored_rows(location)
    except FileNotFoundError:
        raise RetryableError(f"{location} is missing. Do all workers share that folder?") from None
    if stored != expected:
        raise RetryableError(f"{location} holds {stored:,} rows instead of {expected:,}.")
