"""The columns that were checked and, with `--profile`, what they hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict

from datacheck.report.contents import Contents
from datacheck.report.page import charts
from datacheck.report.page.markup import Content, Html, fitting, left_out, table, tag
from datacheck.report.profile import ColumnProfile, FrequentId, Histogram, LengthProfile
from datacheck.report.words import counted, number, percent
from datacheck.text import printable

_TOP_IDS, _UNFOLDED_COLUMNS = 5, 12


def profiles(report: Contents, kilobytes: int) -> Html | None:
    if not (profile := report.profile):
        return None
    faulty = {each.column for each in report.violations} | {each.column for each in report.findings}
    names = sorted(profile, key=lambda name: name not in faulty)
    cards = fitting(names, lambda name: _card(name, profile[name]), kilobytes)
    key = tag("p.quiet", "Dashed lines are the declared limits. Heights are on a square-root scale.")
    return tag(
        "section", tag("h2", "Profile"), key, tag("div.cards", cards), left_out(len(names) - len(cards))
    )


def _card(name: str, column: ColumnProfile) -> Html:
    return tag(
        "article",
        tag("h3", printable(name, 120)),
        tag("p.quiet", ", ".join(_facts(column))),
        _values(column),
        _lengths(column.lengths) if column.lengths else None,
        _frequent(column),
    )


def _facts(column: ColumnProfile) -> Iterator[str]:
    yield counted(column.values, "value")
    if column.nulls:
        yield counted(column.nulls, "null")
    if column.distinct is not None:
        yield f"{column.distinct:,} distinct"
    if column.coverage is not None:
        yield f"{percent(column.coverage)} of the vocabulary"
    shares = asdict(column.shares) if column.shares else {}
    yield from (f"{percent(share)} {kind} ids" for kind, share in shares.items() if share)


def _values(column: ColumnProfile) -> Content:
    if column.min is None or column.max is None:
        return None
    seen, vocabulary = (column.min, column.max), column.vocabulary
    if not vocabulary or vocabulary.first is None or vocabulary.last is None:
        caption = f"Values {number(seen[0])} to {number(seen[1])}, mean {number(column.mean)}"
        return tag("h4", caption), _histogram(column.histogram, seen, None, None, caption)
    allowed = vocabulary.first, vocabulary.last
    caption = f"Ids {_between(*seen)}, vocabulary {_between(*allowed)}"
    return (
        tag("h4", caption),
        charts.span(seen, allowed, caption),
        _histogram(column.histogram, seen, *allowed, caption),
    )


def _lengths(lengths: LengthProfile) -> Content:
    low, high = lengths.limits.min, lengths.limits.max
    seen, strip = (lengths.min, lengths.max), None
    caption = f"Lengths {_between(*seen)}, mean {lengths.mean:.1f}"
    if low is not None or high is not None:
        caption += f", limits {_between(low, high)}"
        # A bin can straddle a limit, and then only this shows the offenders.
        strip = charts.span(seen, (low or 0, max(seen[1], low or 0) if high is None else high), caption)
    return tag("h4", caption), strip, _histogram(lengths.histogram, seen, low, high, caption)


def _histogram(
    bins: Histogram | None, seen: tuple[float, float], first: int | None, last: int | None, caption: str
) -> Html | None:
    if not bins or not any(bins.counts):
        return None
    edges, (low, high) = bins.edges, seen
    # The outer bins are cut to what was seen, so that only an offender reaches past a limit.
    if isinstance(high, int) or last is not None:
        edges = [low, *edges[1:-1], min(edges[-1], high + 1)]
    return charts.histogram(edges, bins.counts, first, None if last is None else last + 1, caption)


def _frequent(column: ColumnProfile) -> Content:
    rows = [
        charts.Bar(
            [printable(each.id, 30), _meaning(each)],
            each.count,
            percent(each.count / max(column.values, 1)),
            "plain",
        )
        for each in (column.top or ())[:_TOP_IDS]
    ]
    return (tag("h4", "Most frequent"), charts.bars(rows)) if rows else None


def _meaning(entry: FrequentId) -> Html | None:
    if entry.raw is not None:
        return tag("span.quiet", " = ", printable(entry.raw, 40))
    return tag("span.quiet", f" ({' or '.join(entry.reserved)})") if entry.reserved else None


def _between(low: object, high: object) -> str:
    return "..".join("" if bound is None else number(bound) for bound in (low, high))


def checked(report: Contents) -> Html | None:
    if not (columns := report.columns):
        return None

    def row(name: str) -> Html:
        vocabulary = report.vocabularies.get(name)
        prints = vocabulary.fingerprints if vocabulary else ()
        return tag(
            "tr",
            tag("td", printable(name, 120)),
            tag("td.number", f"{columns[name].values:,}"),
            tag("td.number", f"{vocabulary.size:,}" if vocabulary else ""),
            tag("td.digest", " ".join(prints)),
        )

    rows = fitting(columns, row, 350)
    return tag(
        "section",
        tag("h2", "Columns"),
        tag(
            "details",
            tag("summary", f"{counted(len(columns), 'column')} checked"),
            table(["Column", ">Values", ">Vocabulary", "Fingerprints"], rows),
            left_out(len(columns) - len(rows)),
            **{"open": ""} if len(columns) <= _UNFOLDED_COLUMNS else {},
        ),
    )
