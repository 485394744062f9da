"""The closing summary: one screen that says what is wrong, where, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from datacheck.report.causes import Cause, causes_of
from datacheck.report.styled import COLOURS, Styled, joined
from datacheck.report.words import (
    Document,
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


def summary(report: Document) -> Styled:
    status = report["status"]
    verdict = Styled((status.upper(), f"bold {COLOURS[status]}"), "  ", headline(report))
    closing = joined("\n", _closing(report))
    causes = list(_fitting(causes_of(report), _HEIGHT - verdict.height(_WIDTH) - closing.height(_WIDTH) - 2))
    return joined("\n\n", [verdict, joined("\n", causes), closing] if causes else [verdict, closing])


def lint_summary(result: Document) -> Styled:
    """No file keeps these findings, so none is left out."""
    status, findings = result["status"], result["findings"]
    facts = f"  {counted(len(findings), 'finding')} in the declaration; no data was read"
    verdict = Styled((status.upper(), f"bold {COLOURS[status]}"), facts, "\n" * bool(findings))
    return joined("\n", [verdict, *map(_finding, findings)])


def _fitting(causes: Sequence[Cause], room: int) -> Iterator[Styled]:
    """Where not all fit, one error of each kind comes before a second of any."""
    firsts: dict[tuple[str, str | None], int] = {}
    ranks = sorted(
        (cause.severity, firsts.setdefault((cause.severity, cause.first.get("code")), at) != at, at)
        for at, cause in enumerate(causes)
    )
    shown: dict[int, Styled] = {}
    for *_, at in ranks:
        lines = joined("\n", _cause(causes[at]))
        room -= lines.height(_WIDTH)
        if shown and room < (0 if len(shown) + 1 == len(causes) else _LEFT_OUT_LINES):
            break
        shown[at] = lines
    yield from (shown[at] for at in sorted(shown))
    if rest := [cause.first for at, cause in enumerate(causes) if at not in shown]:
        kinds = listed((each.get("code") or each["rule"] for each in rest), 4)
        yield Styled((f"and {len(rest):,} more in the report: {kinds}", "dim"))


def _cause(cause: Cause) -> Iterator[Styled]:
    yield from [_finding(cause.first, 320)] if cause.is_finding else _violation(cause.first)
    if likewise := cause.likewise(5):
        yield Styled(f"  {likewise}")


def _violation(violation: Document) -> Iterator[Styled]:
    severity = violation["severity"]
    yield Styled(
        (printable(violation["column"], 60), "bold"),
        (f"  {violation['rule']}", COLOURS[severity]),
        f"  {counted(violation['rows'], 'row')}" + " (warning)" * (severity == "warning"),
    )
    example = violation["examples"][0]
    place = f"{short_path(example['file'], 60)} " if example["file"] else ""
    position = "" if example["position"] is None else f" [{example['position']}]"
    value = offence(violation["rule"], example["value"], 40)
    yield Styled(
        f"  {place}row {example['row']}{position}{value and ': '}{value}; ",
        f"declared: {printable(violation['declared'], 100)}",
    )
    if "hint" in violation:
        yield Styled((f"  {printable(violation['hint'], _LONGEST_HINT)}", "cyan"))


def _finding(finding: Document, most: int = 2000) -> Styled:
    file, column = finding["file"], finding["column"]
    where = " ".join(filter(None, [file and short_path(file, 60), column and printable(column, 60)]))
    return Styled(
        (f"{finding['severity']}: {finding['code']}", COLOURS[finding["severity"]]),
        (where and f"  {where}", "bold"),
        f"  {printable(finding['message'], most)}",
    )


def _closing(report: Document) -> Iterator[Styled]:
    run, rows = report["run"], report["rows"]
    yield from map(Styled, consequences(report))
    if run.get("out"):
        quarantine = ", quarantine/" * bool(rows["bad"] or rows["repaired"])
        yield Styled(f"Output: {printable(run['out'])} (report.html, report.json{quarantine})")
    resumed = f", {counted(run['resumed_files'], 'file')} resumed" if run.get("resumed_files") else ""
    values = counted(values_checked(report), "value")
    yield Styled((f"{values} in {run['seconds']:.2f} s on the {run['device'].upper()}{resumed}", "dim"))
