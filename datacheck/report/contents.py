"""What a report holds, as typed values. Their fields are the keys of `report.json`.

A field that has a default is left out of the JSON while it is None.
"""

from __future__ import annotations

from typing import Literal

from datacheck.findings import Cause, Finding, Reason, Severity
from datacheck.records import record
from datacheck.report.drifted import Drift
from datacheck.report.profile import ColumnProfile
from datacheck.tokens.passages import TextRun, TextSource

Status = Literal["passed", "tolerated", "failed"]

FORMAT = 1


@record
class RowCounts:
    total: int
    bad: int
    repaired: int


@record
class Overrun:
    """A scope with more bad rows than the budget allows."""

    scope: str  # a DATA or a partition; "" for the whole
    rows: int
    bad: int


@record
class BudgetOutcome:
    max_bad: str
    exceeded: list[Overrun]
    needed: str | None  # the budget that would tolerate these rows


@record
class Example:
    file: str | None
    row: int
    position: int | None
    value: str | None


@record
class Excerpt:
    """The elements of a list around an example's offender."""

    from_: int  # the position of the first; `from` in the JSON
    elements: list[str | None]
    text: list[TextRun] | None = None  # the tokens there, decoded


@record
class Violation:
    """All rows that break one rule in one column."""

    column: str
    rule: Reason
    severity: Severity
    rows: int
    values: int
    repaired: int
    declared: str
    examples: list[Example]
    excerpts: list[Excerpt]
    hint: str | None = None
    cause: Cause | None = None


@record
class CheckedColumn:
    values: int


@record
class VocabularyReading:
    """How to read a vocabulary's file again."""

    suffix: str
    raw: str | None = None  # the column of its raw values or members
    id: str | None = None
    first: int | None = None


@record
class VocabularyPrint:
    """What a column's ids mean: a refitted Categorify can keep the size and change the rest."""

    size: int
    fingerprint: str
    category_file: str | None = None
    category_fingerprint: str | None = None
    first: int | None = None  # of ids without gaps, unless it is 0
    pairs: int | None = None  # of a raw value and its id
    pairs_fingerprint: str | None = None
    reserved: dict[str, int] | None = None
    reading: VocabularyReading | None = None
    opaque: bool | None = None  # Categorify made the ids, and no file says what they stand for

    @property
    def fingerprints(self) -> list[str]:
        return list(filter(None, [self.fingerprint, self.category_fingerprint or self.pairs_fingerprint]))


@record
class FileRows:
    path: str
    rows: int
    bad: int


@record
class ScreenShares:
    cleared: float
    left: dict[str, float]  # by why the values were decoded


@record
class ReadTable:
    path: str
    format: str
    version: int | None  # a Delta version or an Iceberg snapshot


@record(kw_only=True)
class RunFacts:
    """The only part of a report that depends on the device, the threads and the time."""

    device: str
    device_reason: str | None = None
    threads: int | None = None
    batch: int | None = None
    data: list[str] | None = None
    tables: list[ReadTable] | None = None
    bytes: int | None = None
    out: str | None
    clean: str | None
    clean_withheld: bool | None = None
    resumed_files: int | None = None
    screen: ScreenShares | None = None
    copied_to_host: dict[str, str] | None = None  # columns that lay on a GPU, each with why
    seconds: float
    schema: list[str]
    tokenizer: str | None = None  # where `show` finds it again
    vocabulary_files: dict[str, str] | None = None  # by column; where `compare` looks if there is no copy
    datacheck: str
    ended: str


@record(kw_only=True)
class Contents:
    version: int
    status: Status
    complete: bool
    rows: RowCounts
    budget: BudgetOutcome
    violations: list[Violation]
    findings: list[Finding]
    columns: dict[str, CheckedColumn]
    vocabularies: dict[str, VocabularyPrint]
    profile: dict[str, ColumnProfile] | None = None
    drift: list[Drift] | None = None  # empty where baselines were given and nothing moved
    texts: dict[str, TextSource] | None = None  # for the columns that line up with decoded tokens
    files: list[FileRows]
    run: RunFacts
