"""The closing summary: one screen that says what is wrong, where, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from datacheck.findings import Finding
from datacheck.report.causes import FaultGroup, grouped_by_cause, name_of
from datacheck.report.contents import Contents, Violation
from datacheck.report.passages import passage_line
from datacheck.report.styled import COLOURS, Styled, joined
from datacheck.report.words import (
    consequences,
    counted,
    headline,
    listed,
    offence,
    short_path,
    values_checked,
)
from datacheck.text import printable

_WIDTH, _HEIGHT = 80, 23  # the smallest usual screen, less the prompt
_LEFT_OUT_LINES = 2
_LONGEST_HINT = 6 * (_WIDTH - 2)


def summary(report: Contents) -> Styled:
    return _summary(report)[0]


def beyond_the_summary(report: Contents) -> Styled:
    """The causes that the summary has no room for."""
    return joined("\n", [line for cause in _summary(report)[1] for line in _cause(cause)])


def _summary(report: Contents) -> tuple[Styled, list[FaultGroup]]:
    status = report.status
    verdict = Styled((status.upper(), f"bold {COLOURS[status]}"), "  ", headline(report))
    closing = joined("\n", _closing(report))
    room = _HEIGHT - verdict.height(_WIDTH) - closing.height(_WIDTH) - 2
    causes, rest = _fitting(grouped_by_cause(report), room)
    if names := [name_of(cause.first) for cause in rest]:
        causes.append(Styled((f"and {len(names):,} more in the report: {listed(names, 4)}", "dim")))
    return joined("\n\n", [verdict, joined("\n", causes), closing] if causes else [verdict, closing]), rest


def lint_summary(report: Contents) -> Styled:
    """No file keeps these findings, so none is left out."""
    status, findings = report.status, report.findings
    facts = f"  {counted(len(findings), 'finding')} in the declaration; no data was read"
    verdict = Styled((status.upper(), f"bold {COLOURS[status]}"), facts, "\n" * bool(findings))
    return joined("\n", [verdict, *map(_finding, findings)])


def _fitting(causes: Sequence[FaultGroup], room: int) -> tuple[list[Styled], list[FaultGroup]]:
    """Those that fit, and the rest. One error of each kind comes before a second of any."""
    kinds_met: set[tuple[str, str | None]] = set()
    ranks = []
    for at, cause in enumerate(causes):
        kind = cause.severity, cause.first.code if isinstance(cause.first, Finding) else None
        ranks.append((cause.severity, kind in kinds_met, at))
        kinds_met.add(kind)
    shown: dict[int, Styled] = {}
    for *_, at in sorted(ranks):
        lines = joined("\n", _cause(causes[at]))
        room -= lines.height(_WIDTH)
        is_last = len(shown) + 1 == len(causes)
        if shown and room < (0 if is_last else _LEFT_OUT_LINES):
            break
        shown[at] = lines
    return [shown[at] for at in sorted(shown)], [cause for at, cause in enumerate(causes) if at not in shown]


def _cause(cause: FaultGroup) -> Iterator[Styled]:
    yield from [_finding(cause.first, 400)] if isinstance(cause.first, Finding) else _violation(cause.first)
    if likewise := cause.likewise(5):
        yield Styled(f"  {likewise}")


def _violation(violation: Violation) -> Iterator[Styled]:
    severity = violation.severity
    yield Styled(
        (printable(violation.column, 60), "bold"),
        (f"  {violation.rule}", COLOURS[severity]),
        f"  {counted(violation.rows, 'row')}" + " (warning)" * (severity == "warning"),
    )
    example = violation.examples[0]
    place = f"{short_path(example.file, 60)} " if example.file else ""
    position = "" if example.position is None else f" [{example.position}]"
    value = offence(violation.rule, example.value, 40)
    yield Styled(
        f"  {place}row {example.row}{position}{value and ': '}{value}; ",
        f"declared: {printable(violation.declared, 100)}",
    )
    if text := violation.excerpts[0].text:
        yield passage_line(text, 120)
    if violation.hint:
        yield Styled((f"  {printable(violation.hint, _LONGEST_HINT)}", "cyan"))


def _finding(finding: Finding, most: int = 2000) -> Styled:
    file, column = finding.file, finding.column
    where = " ".join(filter(None, [file and short_path(file, 60), column and printable(column, 60)]))
    return Styled(
        (f"{finding.severity}: {finding.code}", COLOURS[finding.severity]),
        (where and f"  {where}", "bold"),
        f"  {printable(finding.message, most)}",
    )


def _closing(report: Contents) -> Iterator[Styled]:
    run, rows = report.run, report.rows
    yield from map(Styled, consequences(report))
    if run.out:
        quarantine = ", quarantine/" * bool(rows.bad or rows.repaired)
        yield Styled(f"Output: {printable(run.out)} (report.html, report.json{quarantine})")
    resumed = f", {counted(run.resumed_files, 'file')} resumed" if run.resumed_files else ""
    values = counted(values_checked(report), "value")
    yield Styled((f"{values} in {run.seconds:.2f} s on the {run.device.upper()}{resumed}", "dim"))
