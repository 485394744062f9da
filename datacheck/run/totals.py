"""Merging the files' results, and the findings that show only across files."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import field, replace

from datacheck.check.result import FileResult, Result
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, for_each_file
from datacheck.inputs.side_files import Footprint
from datacheck.measures.base import Summaries
from datacheck.output.quarantine import file_name
from datacheck.plan.contract import Contract
from datacheck.records import record
from datacheck.run.gates import of_gates

_FILES_NAMED = 20  # for one and the same fault of a column


@record
class FileCount:
    """What is remembered of each file."""

    part: DataFile
    rows: int
    bad: int
    repaired: int
    stamp: str
    key: str
    gates: Summaries = field(default_factory=dict)  # kept where a clean copy takes the file as it is

    @property
    def is_rewritten(self) -> bool:
        return bool(self.bad or self.repaired or self.part.format)

    @property
    def copy_name(self) -> str:
        """A clean copy is Parquet. A table's stores its partitions' columns, so no folder may spell them."""
        if self.part.is_of_table:
            return "/".join(step.lstrip("_.") or "-" for step in file_name(self.part.name).split("/"))
        return f"{self.part.name}.parquet" if self.part.format else self.part.name


class Totals:
    def __init__(self, contracts: Sequence[Contract], *, for_a_copy: bool = False) -> None:
        self.contracts, self._is_for_a_copy = contracts, for_a_copy
        self.result = Result()
        self.files: dict[str, FileCount] = {}
        self.footprints: dict[str, Footprint] = {}
        self.rows_by_file: dict[str, Counter[str]] = defaultdict(Counter)  # by the key of a tally
        self.resumed = 0
        # Most files are alike, so each distinct finding and layout is held once, with the files that have it.
        self._findings: dict[tuple[Finding, ...], list[str]] = defaultdict(list)
        self._layouts: dict[tuple[Contract, tuple[tuple[str, str], ...]], list[str]] = defaultdict(list)
        self._columns: dict[tuple[str, ...], tuple[str, ...]] = {}

    def add(self, part: DataFile, scanned: FileResult) -> bool:
        """Returns whether the file has a finding that fails the run."""
        result, contract = scanned.result, self.contracts[part.root]
        self.result.add(result)
        count = FileCount(part, result.rows, result.bad, result.repaired, scanned.stamp, scanned.key)
        self.files[part.name] = (
            replace(count, gates=of_gates(result.summaries))
            if self._is_for_a_copy and not count.is_rewritten
            else count
        )
        self.resumed += scanned.resumed
        for key, tally in result.tallies.items():
            self.rows_by_file[key][part.name] = tally.rows
        if footprint := scanned.footprint:
            columns = self._columns.setdefault(footprint.columns, footprint.columns)
            self.footprints[part.name] = Footprint(footprint.group_rows, columns)
        if result.rows:
            self._layouts[contract, tuple(scanned.types.items())].append(part.name)
        findings = tuple(map(contract.excused, scanned.findings))
        self._findings[findings].append(part.name)
        return any(finding.severity == "error" for finding in findings)

    @property
    def types(self) -> dict[str, str]:
        """Each declared column that was met, with its type in the first file that has it."""
        types: dict[str, str] = {}
        for (_, layout), _ in sorted(self._layouts.items(), key=lambda item: min(item[1])):
            types |= {name: "" if _is_null(type) else type for name, type in layout if not types.get(name)}
        return types

    def findings(self) -> Iterator[Finding]:
        files_of: dict[Finding, list[str]] = defaultdict(list)
        for findings, files in self._findings.items():
            for finding in set(findings):
                files_of[finding] += files
        for finding, files in self._lacking(files_of):
            files_of[finding] += files
        for finding, files in files_of.items():
            yield from _for_files(finding, sorted(files))
        yield from self._drift()

    def _lacking(self, known: dict[Finding, list[str]]) -> list[tuple[Finding, list[str]]]:
        """A column that a pattern matches in one file is declared for the others too."""
        declared: dict[Contract, set[str]] = defaultdict(set)
        for contract, layout in self._layouts:
            declared[contract] |= {name for name, _ in layout}
        reported = {finding.column for finding in known if finding.code == "missing_column"}
        return [
            (
                Finding.error(
                    "missing_column", f"The column {name!r} is in other files but not here.", column=name
                ),
                files,
            )
            for (contract, layout), files in self._layouts.items()
            for name in declared[contract] - dict(layout).keys() - reported
            if any((spec := each.column(name)) and not spec.optional for each in contract.declarations)
        ]

    def _drift(self) -> Iterator[Finding]:
        stored: dict[str, dict[str, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
        for (_, layout), files in self._layouts.items():
            for name, type in layout:
                if type and not self.files[files[0]].part.is_of_table:  # its readers give one type
                    stored[name][type].append(files)
        for name, by_type in stored.items():
            if len(by_type) > 1:
                uses = sorted(
                    (-sum(map(len, lists)), min(map(min, lists)), type) for type, lists in by_type.items()
                )
                message = "It is " + ", but ".join(
                    f"{type} in {_and_more(first, -count)}" for count, first, type in uses
                )
                yield Finding.error("type_drift", f"{message}.", file=uses[-1][1], column=name)


def _is_null(type: str) -> bool:
    return type.replace("list<", "").rstrip(">") == "null"


def _and_more(first: str, count: int) -> str:
    return first if count == 1 else f"{first} and {count - 1:,} more"


def _for_files(finding: Finding, files: list[str]) -> Iterator[Finding]:
    if finding.column is None:
        return for_each_file(finding, files, None)
    return for_each_file(finding, files, _FILES_NAMED if finding.severity == "error" else 1)
