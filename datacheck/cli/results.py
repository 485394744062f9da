"""`datacheck show` and `datacheck compare`: looking at finished runs."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from click import IntRange, argument, command, option

from datacheck.cli import options
from datacheck.cli.process import printing
from datacheck.errors import DatacheckError
from datacheck.text import printable

_ROWS_ON_A_SCREEN = 10


@command()
@argument("out", default="datacheck-out")
@option("--column", multiple=True, metavar="C", help="Rows that are bad in this column or check.")
@option("--rule", multiple=True, metavar="R", help="Rows that break this rule.")
@option(
    "--file", multiple=True, metavar="F", help="Rows of this file, folder or glob, as the report names it."
)
@option(
    "--limit",
    type=IntRange(0),
    metavar="N",
    help=f"0 is no limit. [default: {_ROWS_ON_A_SCREEN}; with --json, none]",
)
@option("--all", "whole", is_flag=True, help="Every column and element of each row.")
@options.as_json
def show(
    out: str,
    column: Sequence[str],
    rule: Sequence[str],
    file: Sequence[str],
    limit: int | None,
    whole: bool,
    as_json: bool,
) -> None:
    """Browse the quarantined rows of a finished run.

    OUT is its output folder or its report.json, and datacheck-out unless given.
    Each filter may be given several times.
    """
    from datacheck.cli import console
    from datacheck.report.browse import Filter, matching_rows
    from datacheck.report.browse_text import RowText, closing_line, describe_row
    from datacheck.report.report import Report
    from datacheck.report.styled import Styled

    report, wanted = Report.load(out), Filter(column, rule, file)
    rows = matching_rows(report, wanted, in_excerpts=not (as_json or whole))
    with printing(is_the_result=True):
        if as_json:
            _print_array(islice(rows, limit or None))
            return
        shown, text = 0, None
        try:
            text = RowText.of(report._contents)
        except DatacheckError as error:
            console.show(Styled((f"The tokens are not decoded. {printable(error)}\n", "dim")))
        for row in islice(rows, _ROWS_ON_A_SCREEN if limit is None else limit or None):
            console.show(Styled(describe_row(row, whole=whole, text=text), "\n"))
            shown += 1
        console.show(closing_line(report._contents, wanted, shown, has_more=next(rows, None) is not None))


def _print_array(rows: Iterable[Any]) -> None:
    """A row a line, as they come."""
    print("[", end="")
    for at, row in enumerate(rows):
        print("," * bool(at), json.dumps(row), sep="\n", end="")
    print("\n]")


_threshold = partial(option, metavar="5%")


@command()
@argument("out_a")
@argument("out_b")
@_threshold("--max-rows-change", help="Of the row count, relative to OUT_A.")
@_threshold("--max-bad-increase", help="Of the share of bad rows, in points.")
@option("--same-vocabularies", is_flag=True, help="A vocabulary may grow, but no id may change.")
@_threshold("--max-unseen-increase", help="Of any column's share of unseen ids, in points. Needs profiles.")
@_threshold("--max-coverage-change", help="Of any vocabulary's coverage, in points. Needs profiles.")
@_threshold("--max-length-change", help="Of any column's mean length, relative to OUT_A. Needs profiles.")
@_threshold(
    "--max-top-shift", help="The values that moved to or from a column's frequent ids. Needs profiles."
)
@option("--all", "whole", is_flag=True, help="Every change, not only the largest of each kind.")
@options.as_json
def compare(out_a: str, out_b: str, whole: bool, as_json: bool, **thresholds: Any) -> None:
    """Show what changed between two runs.

    OUT_A is the output folder or the report.json of the earlier run, and OUT_B that of the later one.

    Exit status: 0 within the thresholds, 1 one is exceeded, 2 could not compare.
    """
    from datacheck.api import comparing
    from datacheck.cli import console
    from datacheck.report.comparison_text import describe_comparison

    result = comparing.compare(out_a, out_b, **thresholds)
    with printing():
        if as_json:
            print(json.dumps(result.to_dict(), indent=1))
        else:
            console.show(describe_comparison(result, [out_a, out_b], whole=whole))
    sys.exit(0 if result.ok else 1)
