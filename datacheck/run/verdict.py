"""From a run's merged result to its verdict, and the document that `report.json` holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from datacheck import measures
from datacheck._version import __version__
from datacheck.check.result import Result, Tally
from datacheck.diagnosis import hints
from datacheck.findings import Finding
from datacheck.plan.contract import Contract
from datacheck.report.report import FORMAT
from datacheck.run import budget as budgets
from datacheck.schema.values import Budget


@dataclass
class Verdict:
    contracts: Sequence[Contract]
    budget: Budget
    findings: list[Finding]
    complete: bool = True
    result: Result = field(default_factory=Result)
    types: Mapping[str, str] = field(default_factory=dict)
    overruns: list[budgets.Overrun] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    rows_by_file: Mapping[str, Counter[str]] = field(default_factory=dict)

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

    @property
    def ok(self) -> bool:
        return (
            self.complete
            and not self.overruns
            and not any(finding.severity == "error" for finding in self.findings)
        )

    @property
    def status(self) -> str:
        return (
            "failed" if not self.ok else "tolerated" if self.result.bad or self.result.repaired else "passed"
        )

    def document(self, run: Mapping[str, Any]) -> dict[str, Any]:
        result = self.result
        tallies = sorted(result.tallies.values(), key=lambda t: (t.severity, -t.rows, t.column, t.reason))
        contracts = list(dict.fromkeys(self.contracts))
        context = hints.Context(
            result, contracts, self.rows_by_file, {file["path"]: file["rows"] for file in self.files}
        )
        return {
            "version": FORMAT,
            "status": self.status,
            "complete": self.complete,
            "rows": {"total": result.rows, "bad": result.bad, "repaired": result.repaired},
            "budget": self._budget(),
            "violations": [_violation(tally, hints.hint(tally, context)) for tally in tallies],
            "findings": [asdict(finding) for finding in sorted(set(self.findings), key=Finding.sort_key)],
            "columns": {name: {"values": result.values[name]} for name in self.types},
            "vocabularies": {
                name: prints for each in contracts[::-1] for name, prints in each.fingerprints().items()
            },
            **measures.report_sections(
                contracts[0].declarations, self.types, result.summaries, run.get("threads", 1)
            ),
            "files": self.files,
            "run": {
                **run,
                "schema": list(
                    dict.fromkeys(each.source for contract in contracts for each in contract.declarations)
                ),
                "datacheck": __version__,
                "ended": datetime.now(UTC).isoformat(timespec="seconds"),
            },
        }

    def _budget(self) -> dict[str, Any]:
        worst = sorted(self.overruns, key=lambda overrun: -overrun.bad / overrun.rows)
        would_pass = None
        if worst and self.complete:
            would_pass = (
                str(self.result.bad) if self.budget.share is None else budgets.sufficient_share(worst)
            )
        return {
            "max_bad": str(self.budget),
            "exceeded": [asdict(overrun) for overrun in worst[:20]],
            "needed": would_pass,
        }


def _violation(tally: Tally, hint: str | None) -> dict[str, Any]:
    return {
        "column": tally.column,
        "rule": tally.reason,
        "severity": tally.severity,
        "rows": tally.rows,
        "values": tally.values,
        "repaired": tally.repaired,
        "declared": tally.declared,
        "examples": [
            {"file": e.file, "row": e.row, "position": e.position, "value": e.value} for e in tally.examples
        ],
        "excerpts": [{"from": e.around_from, "elements": list(e.around)} for e in tally.examples],
    } | ({"hint": hint} if hint else {})
