"""The closing summary: one screen that says what is wrong, where, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

Document = Mapping[str, Any]

_COLOURS = {"passed": "green", "tolerated": "yellow", "failed": "red", "error": "red", "warning": "yellow"}
_MOST_VIOLATIONS, _MOST_FINDINGS, _MOST_HINTS = 6, 4, 3


def printable(text: object, most: int = 600) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    shown = "".join(
        sign if sign.isprintable() else sign.encode("unicode_escape").decode()
        for sign in str(text)[: most + 1]
    )
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def summary(report: Document) -> Text:
    blocks = [
        [_verdict(report)],
        _violations(report["violations"]),
        finding_lines(report["findings"], _MOST_FINDINGS),
        _closing(report),
    ]
    return Text("\n\n").join(Text("\n").join(lines) for lines in map(list, blocks) if lines)


def _verdict(report: Document) -> Text:
    rows = report["rows"]
    facts = [
        f"{rows['bad']:,} bad of {counted(rows['total'], 'row')}"
        if rows["bad"]
        else counted(rows["total"], "row")
    ]
    if report["files"]:
        facts[0] += f" in {counted(len(report['files']), 'file')}"
    if rows["repaired"]:
        facts.append(f"{rows['repaired']:,} repaired")
    facts.append(f"{counted(len(report['columns']), 'column')} checked")
    if not report["complete"]:
        facts.append("stopped early")
    return Text.assemble(
        (report["status"].upper(), f"bold {_COLOURS[report['status']]}"), "  ", ", ".join(facts)
    )


def _violations(violations: Sequence[Document]) -> Iterator[Text]:
    hints: set[str] = set()
    for violation in violations[:_MOST_VIOLATIONS]:
        count = counted(violation["rows"], "row") + (
            " (warning)" if violation["severity"] == "warning" else ""
        )
        rule = violation["rule"], _COLOURS[violation["severity"]]
        yield Text.assemble((printable(violation["column"], 60), "bold"), "  ", rule, f"  {count}")
        yield Text(
            f"  {_example(violation['examples'][0])}; declared: {printable(violation['declared'], 100)}"
        )
        if (hint := violation.get("hint")) and hint not in hints and len(hints) < _MOST_HINTS:
            hints.add(hint)
            yield Text(f"  {printable(hint)}", "cyan")
    if more := violations[_MOST_VIOLATIONS:]:
        yield Text(
            f"and {len(more):,} more, in {printable(', '.join(dict.fromkeys(each['column'] for each in more)), 70)}",
            "dim",
        )


def _example(example: Document) -> str:
    place = f"{printable(example['file'], 80)} " if example["file"] else ""
    position = "" if example["position"] is None else f" [{example['position']}]"
    value = "" if example["value"] is None else f": {printable(example['value'], 40)}"
    return f"{place}row {example['row']}{position}{value}"


def finding_lines(findings: Sequence[Document], most: int | None = None) -> Iterator[Text]:
    """Where not all fit, one of each kind comes before a second of any."""
    seen: dict[str, int] = {}
    ranks = [
        (each["severity"], seen.setdefault(each["code"], at) != at, at) for at, each in enumerate(findings)
    ]
    for at in sorted(at for *_, at in sorted(ranks)[:most]):
        finding = findings[at]
        where = " ".join(printable(finding[key], 80) for key in ("file", "column") if finding[key])
        code = f"{finding['severity']}: {finding['code']}", _COLOURS[finding["severity"]]
        yield Text.assemble(
            code, (f"  {where}" if where else "", "bold"), f"  {printable(finding['message'])}"
        )
    if most is not None and len(findings) > most:
        yield Text(f"and {counted(len(findings) - most, 'more finding')}", "dim")


def _closing(report: Document) -> Iterator[Text]:
    budget, run, rows = report["budget"], report["run"], report["rows"]
    if budget["exceeded"]:
        scopes = [each["scope"] for each in budget["exceeded"] if each["scope"]]
        where = f" in {printable(', '.join(scopes), 100)}" if scopes else ""
        has_errors = any(finding["severity"] == "error" for finding in report["findings"])
        advice = f" --max-bad {budget['needed']} would tolerate these rows." if budget["needed"] else ""
        yield Text(
            f"The budget of {budget['max_bad']} bad rows is exceeded{where}.{advice}"
            + " The errors above fail the run too." * has_errors
        )
    if run.get("clean_withheld"):
        yield Text("No clean copy was published, as the run failed.")
    elif run.get("clean"):
        yield Text(
            f"Clean copy: {printable(run['clean'])}"
            + " (the input still holds the bad rows)" * bool(rows["bad"])
        )
    elif report["status"] == "tolerated" and rows["bad"]:
        yield Text("The input still holds the bad rows. --clean DIR writes a copy without them.", "yellow")
    if run.get("out"):
        rows_too = (
            " (report.html, report.json, quarantine/)"
            if rows["bad"] or rows["repaired"]
            else " (report.html, report.json)"
        )
        yield Text(f"Output: {printable(run['out'])}{rows_too}")
    values = sum(column["values"] for column in report["columns"].values())
    resumed = f", {counted(run['resumed_files'], 'file')} resumed" if run.get("resumed_files") else ""
    yield Text(
        f"{counted(values, 'value')} in {run['seconds']:.2f} s on the {run['device'].upper()}{resumed}", "dim"
    )
