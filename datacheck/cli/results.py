"""`datacheck show` and `datacheck compare`: looking at finished runs."""

from __future__ import annotations

import json
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Exit, Option

from datacheck.cli.process import printing
from datacheck.cli.validate import AsJson
from datacheck.errors import DatacheckError
from datacheck.text import printable

_RUN = "The output folder of a run, or its report.json."
_ROWS_ON_A_SCREEN = 10


def show(
    out: Annotated[str, Argument(metavar="OUT", help=_RUN)] = "datacheck-out",
    column: Annotated[
        list[str] | None, Option(metavar="C", help="Rows that are bad in this column or check.")
    ] = None,
    rule: Annotated[list[str] | None, Option(metavar="R", help="Rows that break this rule.")] = None,
    file: Annotated[
        list[str] | None,
        Option(metavar="F", help="Rows of this file, folder or glob, as the report names it."),
    ] = None,
    limit: Annotated[
        int | None,
        Option(metavar="N", min=0, help=f"0 is no limit. [default: {_ROWS_ON_A_SCREEN}; with --json, none]"),
    ] = None,
    whole: Annotated[bool, Option("--all", help="Every column and element of each row.")] = False,
    as_json: AsJson = False,
) -> None:
    """Browse the quarantined rows of a finished run. Each filter may be given several times."""
    from datacheck.cli import console
    from datacheck.report.browse import Filter, matching_rows
    from datacheck.report.browse_text import RowText, closing_line, describe_row
    from datacheck.report.report import Report
    from datacheck.report.styled import Styled

    report, wanted = Report.load(out), Filter(column or (), rule or (), file or ())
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


def _threshold(of: str) -> Any:
    return Option(metavar="5%", help=of)


def compare(
    out_a: Annotated[str, Argument(metavar="OUT_A", help=_RUN)],
    out_b: Annotated[str, Argument(metavar="OUT_B", help="The same, of the later run.")],
    max_rows_change: Annotated[str | None, _threshold("Of the row count, relative to OUT_A.")] = None,
    max_bad_increase: Annotated[str | None, _threshold("Of the share of bad rows, in points.")] = None,
    same_vocabularies: Annotated[
        bool, Option("--same-vocabularies", help="A vocabulary may grow, but no id may change.")
    ] = False,
    max_unseen_increase: Annotated[
        str | None, _threshold("Of any column's share of unseen ids, in points. Needs profiles.")
    ] = None,
    max_coverage_change: Annotated[
        str | None, _threshold("Of any vocabulary's coverage, in points. Needs profiles.")
    ] = None,
    max_length_change: Annotated[
        str | None, _threshold("Of any column's mean length, relative to OUT_A. Needs profiles.")
    ] = None,
    max_top_shift: Annotated[
        str | None, _threshold("The values that moved to or from a column's frequent ids. Needs profiles.")
    ] = None,
    whole: Annotated[bool, Option("--all", help="Every change, not only the largest of each kind.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what changed between two runs.

    Exit status: 0 within the thresholds, 1 one is exceeded, 2 could not compare.
    """
    from datacheck.api import comparing
    from datacheck.cli import console
    from datacheck.report.comparison_text import describe_comparison

    result = comparing.compare(
        out_a,
        out_b,
        max_rows_change=max_rows_change,
        max_bad_increase=max_bad_increase,
        same_vocabularies=same_vocabularies,
        max_unseen_increase=max_unseen_increase,
        max_coverage_change=max_coverage_change,
        max_length_change=max_length_change,
        max_top_shift=max_top_shift,
    )
    with printing():
        if as_json:
            print(json.dumps(result.to_dict(), indent=1))
        else:
            console.show(describe_comparison(result, [out_a, out_b], whole=whole))
    raise Exit(0 if result.ok else 1)
