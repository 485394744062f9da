"""From a run's merged result to its verdict, and to what its report holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from datacheck import limits, measures
from datacheck._version import __version__
from datacheck.check.result import Result
from datacheck.findings import Finding
from datacheck.plan.contract import Contract
from datacheck.report.contents import (
    FORMAT,
    BudgetOutcome,
    CheckedColumn,
    Contents,
    FileRows,
    Overrun,
    RowCounts,
    RunFacts,
    Status,
)
from datacheck.report.drifted import Drift
from datacheck.report.profile import ColumnProfile
from datacheck.report.vocabularies import vocabulary_files, vocabulary_prints
from datacheck.report.words import cut
from datacheck.run import budget as budgets
from datacheck.schema.values import Budget

if TYPE_CHECKING:
    from datacheck.report.drift.judging import Baseline
    from datacheck.run.quoting import Passages
    from datacheck.run.suspects import SuspectColumns

_OVERRUNS_NAMED = 20


@dataclass
class Verdict:
    contracts: Sequence[Contract]
    budget: Budget
    findings: list[Finding]
    complete: bool = True
    result: Result = field(default_factory=Result)
    types: Mapping[str, str] = field(default_factory=dict)
    overruns: list[Overrun] = field(default_factory=list)
    files: list[FileRows] = field(default_factory=list)
    rows_by_file: Mapping[str, Counter[str]] = field(default_factory=dict)
    profile: dict[str, ColumnProfile] | None = None
    drift: list[Drift] | None = None
    passages: Passages = field(default_factory=dict)  # of examples whose rows cannot be read again

    def __post_init__(self) -> None:
        self.findings = [self.contracts[0].excused(finding) for finding in self.findings]

    def add(self, findings: Iterable[Finding]) -> None:
        self.findings += map(self.contracts[0].excused, findings)

    def conclude(
        self,
        result: Result,
        types: Mapping[str, str],
        counts: Iterable[tuple[set[str], int, int]] | None = None,
        *,
        is_whole: bool = True,
    ) -> None:
        """`counts` has each file's scopes, rows and bad rows. What is not a whole data set meets no gates."""
        self.result, self.types = result, types
        if counts is None:
            counts = [({budgets.WHOLE}, result.rows, result.bad)]
        self.overruns = list(budgets.overruns(counts, self.budget))
        if not (self.complete and is_whole):
            return
        if not result.rows and not any(finding.code == "unreadable_file" for finding in self.findings):
            self.add([Finding.error("empty_dataset", "There are no rows at all.")])
        elif result.rows:
            self.add(measures.judge(self.contracts[0].declarations, types, result.summaries, result.rows))

    def judge_profile(self, suspects: SuspectColumns, baselines: Sequence[Baseline], threads: int) -> None:
        """After `conclude` and before a clean copy, which a drift past its limit withholds."""
        from datacheck.run.profiles import describe_profiles

        schema, declarations, rows = (
            self.contracts[0].schema,
            self.contracts[0].declarations,
            self.result.rows,
        )
        self.profile = describe_profiles(declarations, self.types, self.result.summaries, threads)
        if baselines:
            from datacheck.report.refits import recorded_now

            now = recorded_now(self.contracts, self.profile)
            from datacheck.report.refits import changes_since

            self.add(changes_since([(each.name, each.vocabularies) for each in baselines], now))
        if not self.complete:
            return
        profile = self.profile or {}
        self.add(suspects.findings(declarations, profile, rows, baselines))
        if baselines:
            most = {
                name: float(spec.drift.max)
                for name in profile
                if (spec := schema.column(name)) and spec.drift and spec.drift.max is not None
            }
            from datacheck.run.baselines import drift_from

            findings, self.drift = drift_from(baselines, profile, rows, most)
            self.add(findings)

    @property
    def ok(self) -> bool:
        return (
            self.complete
            and not self.overruns
            and not any(finding.severity == "error" for finding in self.findings)
        )

    @property
    def status(self) -> Status:
        if not self.ok:
            return "failed"
        return "tolerated" if self.result.bad or self.result.repaired else "passed"

    def contents(
        self, seconds: float, out: str | None = None, clean: str | None = None, **run: Any
    ) -> Contents:
        """`run` has those fields of `RunFacts` that the way in knows."""
        result, contracts = self.result, list(dict.fromkeys(self.contracts))
        tallies = sorted(result.tallies.values(), key=lambda t: (t.severity, -t.rows, t.column, t.reason))
        file_rows = {file.path: file.rows for file in self.files}
        violations = []
        if tallies:
            from datacheck.diagnosis.context import Context
            from datacheck.run.violations import explain

            context = Context(result, contracts, self.rows_by_file, file_rows, self.findings)
            violations = explain(tallies, context, self.passages)
        tokenizer = contracts[0].tokenizer
        local_files = {name: file.path for name, file in vocabulary_files(contracts).items() if file.is_local}
        sources = dict.fromkeys(each.source for contract in contracts for each in contract.declarations)
        return Contents(
            version=FORMAT,
            status=self.status,
            complete=self.complete,
            rows=RowCounts(result.rows, result.bad, result.repaired),
            budget=self._budget(),
            violations=violations,
            findings=[
                replace(each, message=cut(each.message, limits.REPORTED_MESSAGE))
                for each in sorted(set(self.findings), key=Finding.sort_key)
            ],
            columns={name: CheckedColumn(result.values[name]) for name in self.types},
            vocabularies=vocabulary_prints(contracts),
            profile=self.profile,
            drift=self.drift,
            texts=dict(contracts[0].texts) or None,
            files=self.files,
            run=RunFacts(
                **run,
                out=out,
                clean=clean,
                seconds=round(seconds, 3 if seconds >= 0.01 else 6),
                schema=list(sources),
                tokenizer=tokenizer.place if tokenizer else None,
                vocabulary_files=local_files or None,
                datacheck=__version__,
                ended=datetime.now(UTC).isoformat(timespec="seconds"),
            ),
        )

    def _budget(self) -> BudgetOutcome:
        worst = sorted(self.overruns, key=lambda overrun: -overrun.bad / overrun.rows)
        needed = None
        if worst and self.complete:
            needed = str(self.result.bad) if self.budget.share is None else budgets.sufficient_share(worst)
        return BudgetOutcome(str(self.budget), worst[:_OVERRUNS_NAMED], needed)
