"""The wording that the terminal, the page and the comparison share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from datacheck.findings import ENOUGH_ROWS, SHOWN_AS_LENGTH, SHOWN_AS_NULL, SPOILING_FINDINGS, SPOILS_ALL_ROWS
from datacheck.report.contents import Contents
from datacheck.text import printable


def short_path(path: str, most: int) -> str:
    """Paths differ at their ends, so a long one loses its start."""
    shown = printable(path[-most - 1 :], 11 * most)
    return shown if len(shown) <= most else "…" + shown[1 - most :]


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters)"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int) -> str:
    distinct = dict.fromkeys(names)
    shown = ", ".join(printable(name, 40) for name in islice(distinct, most))
    return shown if len(distinct) <= most else f"{shown} and {len(distinct) - most:,} more"


def percent(share: float) -> str:
    """Never rounds some to none, or nearly all to all."""
    distance = min(abs(share), abs(1 - share))
    digits = max(1, 1 - math.floor(math.log10(100 * distance))) if distance else 1
    return f"{100 * share:,.{digits}f}".rstrip("0").rstrip(".") + "%"


def number(value: object) -> str:
    """Ids and bounds are written as in a schema, without separators."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def headline(report: Contents) -> str:
    rows = report.rows
    facts = [f"{rows.bad:,} bad of " * bool(rows.bad) + counted(rows.total, "row")]
    if report.files:
        facts[0] += f" in {counted(len(report.files), 'file')}"
    if rows.repaired:
        facts.append(f"{rows.repaired:,} repaired")
    facts.append(f"{counted(len(report.columns), 'column')} checked")
    if not report.complete:
        facts.append("stopped early")
    return ", ".join(facts)


def consequences(report: Contents) -> Iterator[str]:
    """What the verdict means for the budget and for the data that the trainer will read."""
    budget, run, bad = report.budget, report.run, report.rows.bad
    if budget.exceeded:
        scopes = [each.scope for each in budget.exceeded if each.scope]
        # Where most rows are bad, dropping them is no cure to suggest, unless a copy was asked for.
        is_worth_it = budget.needed and (run.clean_withheld or 2 * bad <= report.rows.total)
        all_suspect = any(
            each.severity == "error" and each.cause in SPOILS_ALL_ROWS and each.rows >= ENOUGH_ROWS
            for each in report.violations
        )
        errors = {finding.code for finding in report.findings if finding.severity == "error"}
        all_suspect |= not errors.isdisjoint(SPOILING_FINDINGS)
        has_errors = bool(errors)
        yield (
            f"The budget of {budget.max_bad} bad rows is exceeded"
            + (f" in {listed(scopes, 3)}." if scopes else ".")
            + (
                f" `--max-bad {budget.needed}` would tolerate these rows."
                if is_worth_it and not all_suspect
                else ""
            )
            + " The likely cause spoils the other rows too, so a budget is no cure." * all_suspect
            + " The other errors fail the run too." * has_errors
        )
    if run.clean_withheld:
        yield "No clean copy was published, as the run failed."
    elif run.clean:
        yield f"Clean copy: {printable(run.clean)}" + " (the input still holds the bad rows)" * bool(bad)
    elif report.status == "tolerated" and bad and report.files:
        yield "The input still holds the bad rows. `--clean DIR` writes a copy without them."


def offence(rule: str, value: str | None, most: int) -> str:
    """An example's value. For the rules on lengths it is a length, which must not be taken for an element.

    A check shows several values, and so gets more room.
    """
    if value is None:
        return "null" if rule in SHOWN_AS_NULL else ""
    text = printable(value, 3 * most if rule == "check" else most) or '""'
    return f"length {text}" if rule in SHOWN_AS_LENGTH else text


def values_checked(report: Contents) -> int:
    return sum(column.values for column in report.columns.values())
