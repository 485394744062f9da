"""Each drifted column against its baselines."""

from __future__ import annotations

from collections.abc import Sequence

from datacheck.findings import Finding
from datacheck.report.drifted import Drift, DriftFigures, DriftShares
from datacheck.report.page import charts
from datacheck.report.page.markup import Content, Html, fitting, left_out, prose, tag
from datacheck.report.words import short_path
from datacheck.text import printable

_MOST_BASELINES = 7


def drifts(found: Sequence[Drift] | None, findings: Sequence[Finding], kilobytes: int) -> Html | None:
    if not found:
        return None
    told = {each.column: each for each in findings if each.code == "drift"}
    cards = fitting(found, lambda drift: _card(drift, told[drift.column]), kilobytes)
    key = tag(
        "p.quiet",
        "Filled bars are this run, and lines are the baselines. Heights are on a square-root scale.",
    )
    return tag("section", tag("h2", "Drift"), key, tag("div.cards", cards), left_out(len(found) - len(cards)))


def _card(drift: Drift, finding: Finding) -> Html:
    return tag(
        "article",
        tag("h3", "Row count" if drift.column is None else printable(drift.column, 120)),
        tag("p", prose(finding.message)),
        _shares(drift.shares, finding.severity) if drift.shares else None,
        _figures(drift.figures, drift.baselines, finding.severity) if drift.figures else None,
    )


def _shares(shares: DriftShares, tone: str) -> Content:
    ends = printable(shares.labels[0], 30), printable(shares.labels[-1], 30)
    description = f"{shares.title}: this run against its baselines"
    earlier = shares.baselines[-_MOST_BASELINES:]
    return tag("h4", shares.title), charts.against(shares.now, earlier, ends, description, tone)


def _figures(figures: DriftFigures, names: Sequence[str], tone: str) -> Content:
    from datacheck.report.drift.signs import written

    if len(names) != len(figures.baselines):  # some lack this figure
        names = ["A baseline"] * len(figures.baselines)
    rows = [
        charts.Bar(
            tag("span.quiet", short_path(name, 30)), figure, written(figure, figures.is_share), "plain"
        )
        for name, figure in zip(names, figures.baselines, strict=True)
    ]
    ours = charts.Bar(tag("b", "This run"), figures.now, written(figures.now, figures.is_share), tone)
    return tag("h4", figures.title), charts.bars([*rows[-_MOST_BASELINES:], ours])
