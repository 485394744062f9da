"""Violations and findings gathered by their cause, so that one mistake in forty columns is told once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from datacheck.findings import Code, Finding, Severity
from datacheck.records import record
from datacheck.report.contents import Contents, Violation
from datacheck.report.words import listed

# Each of these codes has a single meaning, whatever its message says of a column.
_ONE_CAUSE: frozenset[Code] = frozenset(
    {"dtype_too_narrow", "float_ids", "padding_outside_vocabulary", "duplicate_member"}
)


@record
class FaultGroup:
    """Violations, or findings, with one cause. The first is the largest, and speaks for all."""

    members: Sequence[Violation | Finding]

    @property
    def first(self) -> Violation | Finding:
        return self.members[0]

    @property
    def severity(self) -> Severity:
        return self.first.severity

    def likewise(self, most: int) -> str:
        """Where else it shows, or nothing."""
        others = [place for place in map(self._place, self.members) if place != self._place(self.first)]
        return f"Likewise in {listed(others, most)}." if others else ""

    def _place(self, member: Violation | Finding) -> str:
        if isinstance(member, Violation):
            return member.column + ("" if member.rule == name_of(self.first) else f" ({member.rule})")
        is_same_column = member.column == self.first.column
        return (member.file if is_same_column else member.column) or member.column or ""


def name_of(fault: Violation | Finding) -> str:
    return fault.rule if isinstance(fault, Violation) else fault.code


def grouped_by_cause(report: Contents) -> list[FaultGroup]:
    """The gravest first: an error among the findings fails the run whatever the budget."""
    groups: dict[Hashable, list[Violation | Finding]] = {}
    told = {violation.cause for violation in report.violations} - {None}
    for finding in report.findings:
        if finding.severity == "error" or finding.cause not in told or finding.code == "wrong_tokenizer":
            groups.setdefault(_finding_key(finding), []).append(finding)
    for violation in report.violations:
        groups.setdefault(_violation_key(violation), []).append(violation)

    def gravity(group: FaultGroup) -> int:
        is_error = group.severity == "error"
        if isinstance(group.first, Finding):
            return 0 if is_error else 3
        return 1 if is_error else 2

    return sorted(map(FaultGroup, groups.values()), key=gravity)


def _violation_key(violation: Violation) -> Hashable:
    """Without a known cause, two violations are one fault only if they break one rule in the same rows."""
    if violation.cause:
        return violation.severity, violation.cause
    places = tuple((example.file, example.row) for example in violation.examples)
    check = violation.column if violation.rule == "check" else None
    return violation.severity, violation.rule, check, violation.rows, places


def _finding_key(finding: Finding) -> Hashable:
    if finding.cause or finding.code in _ONE_CAUSE:
        return finding.severity, finding.code, finding.cause
    is_of_a_stored_column = finding.file is not None and finding.column is not None
    return finding.severity, finding.code, None, finding.column if is_of_a_stored_column else finding.message
