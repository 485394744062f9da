"""Violations and findings gathered by their cause, so that one mistake in forty columns is told once."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from datacheck.report.words import Document, listed

# What differs from column to column in one and the same sentence. Digits within a path are no number.
_PARTICULARS = re.compile(r"(?<![\w=/-])-?\d[\d,]*|(?<!\w)'[^']*'")


@dataclass(frozen=True)
class Cause:
    """Violations, or findings, that say the same. The first is the largest, and speaks for all."""

    members: Sequence[Document]

    @property
    def first(self) -> Document:
        return self.members[0]

    @property
    def is_finding(self) -> bool:
        return "code" in self.first

    @property
    def severity(self) -> str:
        return str(self.first["severity"])

    def likewise(self, most: int) -> str:
        """Where else it shows, or nothing."""
        others = [place for place in map(self._place, self.members) if place != self._place(self.first)]
        return f"Likewise in {listed(others, most)}." if others else ""

    def _place(self, member: Document) -> str:
        if self.is_finding:
            is_same_column = member["column"] == self.first["column"]
            return (member["file"] if is_same_column else member["column"]) or member["column"] or ""
        rule = "" if member["rule"] == self.first["rule"] else f" ({member['rule']})"
        return f"{member['column']}{rule}"


def causes_of(report: Document) -> list[Cause]:
    """The gravest first: an error among the findings fails the run whatever the budget."""
    violations = _gathered(report["violations"], _violation_key)
    hints = {_pattern(cause.first.get("hint", "")) for cause in violations}
    findings = [
        cause
        for cause in causes_of_findings(report["findings"])
        if cause.severity == "error" or _pattern(cause.first["message"]) not in hints
    ]
    return sorted(
        findings + violations,
        key=lambda cause: (cause.severity, cause.is_finding == (cause.severity == "warning")),
    )


def causes_of_findings(findings: Iterable[Document]) -> list[Cause]:
    return _gathered(findings, _finding_key)


def _gathered(items: Iterable[Document], key: Callable[[Document], Hashable]) -> list[Cause]:
    groups: dict[Hashable, list[Document]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return [Cause(members) for members in groups.values()]


def _violation_key(violation: Document) -> Hashable:
    return violation["severity"], _pattern(violation["hint"]) if "hint" in violation else violation["rule"]


def _finding_key(finding: Document) -> Hashable:
    return finding["severity"], finding["code"], _pattern(finding["message"])


def _pattern(message: str) -> str:
    return _PARTICULARS.sub("#", message.partition(". ")[0].removesuffix("."))
