"""What is wrong: the verdict, its causes, the example rows, and where the bad rows lie."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from heapq import nlargest

from datacheck.findings import Finding
from datacheck.report.causes import FaultGroup, grouped_by_cause, name_of
from datacheck.report.contents import BudgetOutcome, Contents, Example, Excerpt, FileRows, Violation
from datacheck.report.page import charts
from datacheck.report.page.markup import Content, Html, fitting, left_out, prose, table, tag
from datacheck.report.words import consequences, counted, headline, listed, offence, percent, short_path
from datacheck.text import printable
from datacheck.tokens.passages import TextRun

_BARS, _SKYLINE = 10, 160


def verdict(report: Contents) -> Html:
    data = report.run.data or ()
    return tag(
        f"header.{report.status}",
        tag("h1", tag("b", report.status.capitalize()), " ", tag("span", headline(report))),
        [tag("p.quiet", tag("code", short_path(path, 200))) for path in data[:3]],
        tag("p.quiet", f"and {len(data) - 3:,} more") if len(data) > 3 else None,
        [tag("p", prose(sentence)) for sentence in consequences(report)],
    )


def diagnosis(report: Contents, *, most_causes: int, unfolded: int, kilobytes: int) -> Iterator[Html]:
    """The causes, and then the violations with their examples."""
    causes = grouped_by_cause(report)
    told = fitting(causes[:most_causes], _cause, 60)
    if causes:
        title = "Worth knowing" if report.status == "passed" else "Causes"
        yield tag("section", tag("h2", title), tag("ol.causes", told), left_out(len(causes) - len(told)))
    if violations := report.violations:
        leads = [cause.first for cause in causes[: len(told)]]

        def render(at: int) -> Html:
            violation = violations[at]
            hint = None if violation in leads else violation.hint
            return _violation(violation, hint, report.rows.total, is_open=at < unfolded)

        shown = fitting(range(len(violations)), render, kilobytes)
        yield tag("section", tag("h2", "Violations"), shown, left_out(len(violations) - len(shown)))


def _cause(cause: FaultGroup) -> Html:
    first = cause.first
    if isinstance(first, Finding):
        title, text = _finding_title(first), first.message
    else:
        title = [tag("b", printable(first.column, 120)), _badge(first)]
        title.append(tag("span.quiet", counted(first.rows, "row")))
        text = first.hint or _plain_facts(first)
    likewise = cause.likewise(12)
    return tag(
        f"li.{cause.severity}",
        tag("div", _spaced(title)),
        tag("p", prose(text)),
        likewise and tag("p.quiet", likewise),
    )


def _plain_facts(violation: Violation) -> str:
    found = (offence(violation.rule, example.value, 40) for example in violation.examples)
    examples = listed(filter(None, found), 5)
    return f"Declared: {printable(violation.declared, 300)}." + (examples and f" Found: {examples}.")


def _badge(fault: Violation | Finding) -> Html:
    return tag(f"code.badge.{fault.severity}", name_of(fault), " (warning)" * (fault.severity == "warning"))


def _spaced(parts: Sequence[Content]) -> Content:
    return [(part, " ") for part in parts]


def _violation(violation: Violation, hint: str | None, total: int, *, is_open: bool) -> Html:
    facts = [f"{counted(violation.rows, 'row')} ({percent(violation.rows / max(total, 1))})"]
    if violation.values != violation.rows:
        facts.append(counted(violation.values, "value"))
    if violation.repaired:
        facts.append(f"{violation.repaired:,} repaired")
    title = tag("b", printable(violation.column, 120)), _badge(violation)
    examples = zip(violation.examples, violation.excerpts, strict=True)
    return tag(
        "details",
        tag("summary", _spaced([*title, tag("span.quiet", ", ".join(facts))])),
        tag("p", tag("span.quiet", "Declared: "), tag("code", printable(violation.declared, 300))),
        hint and tag("p", prose(hint)),
        tag("ol.examples", (_example(violation.rule, *each) for each in examples)),
        **{"open": ""} if is_open else {},
    )


def _example(rule: str, example: Example, excerpt: Excerpt) -> Html:
    position = example.position
    place = f"{short_path(example.file, 100)}, " if example.file else ""
    place += f"row {example.row}" + ("" if position is None else f", position {position}")
    elements: list[Content] = [
        tag("mark" if at == position else "span", "null" if text is None else printable(text, 32) or '""')
        for at, text in enumerate(excerpt.elements, excerpt.from_)
    ]
    if elements and excerpt.from_:
        elements.insert(0, "…")
    if (position is None or not elements) and (value := offence(rule, example.value, 120)):
        elements.insert(0, tag("mark", value))
    text = excerpt.text and _passage(excerpt.text)
    return tag("li", tag("span.quiet", place), " ", tag("code.elements", _spaced(elements)), text or None)


def _passage(runs: Sequence[TextRun]) -> Html:
    def marked(run: TextRun) -> Html:
        text = tag("mark" if run.offends else "span", printable(run.text, 400))
        return tag("u.learned", text) if run.learned else text

    legend = tag("span.quiet", " (learned tokens are underlined)") if any(r.learned for r in runs) else None
    return tag("p.passage", tag("code", map(marked, runs)), legend)


def findings(report: Contents) -> Html | None:
    if not (found := report.findings):
        return None
    rows = fitting(found, _finding, 120)
    every = tag("summary", counted(len(found), "finding")), tag("ol.findings", rows)
    return tag("section", tag("h2", "Findings"), tag("details", every, left_out(len(found) - len(rows))))


def _finding(finding: Finding) -> Html:
    return tag("li", _spaced(_finding_title(finding)), tag("p", prose(finding.message)))


def _finding_title(finding: Finding) -> list[Html]:
    file = [tag("code", short_path(finding.file, 120))] if finding.file else []
    column = [tag("b", printable(finding.column, 120))] if finding.column else []
    return [*column, _badge(finding), *file]


def whereabouts(report: Contents) -> Html | None:
    parts = [*_by_rule(report.violations), *_by_file(report.files), *_overruns(report.budget)]
    return tag("div.grid", parts) if parts else None


def _by_rule(found: Sequence[Violation]) -> Iterator[Html]:
    if found:
        rows = [
            charts.Bar(
                [printable(each.column, 60), " ", tag("span.quiet", each.rule)],
                each.rows,
                f"{each.rows:,}",
                each.severity,
            )
            for each in found[:_BARS]
        ]
        yield tag("section", tag("h2", "Bad rows by rule"), charts.bars(rows), left_out(len(found) - _BARS))


def _by_file(files: Sequence[FileRows]) -> Iterator[Html]:
    dirty = [file for file in files if file.bad]
    if not dirty:
        return
    is_few = len(files) <= _BARS
    rows = [
        charts.Bar(
            short_path(file.path, 60),
            file.bad,
            f"{file.bad:,} ({percent(file.bad / max(file.rows, 1))})",
        )
        for file in (files if is_few else nlargest(_BARS - 3, dirty, key=lambda file: file.bad))
    ]
    overview = None if is_few else _all_files(files, len(dirty))
    yield tag("section", tag("h2", "Bad rows by file"), overview, charts.bars(rows))


def _all_files(files: Sequence[FileRows], dirty: int) -> Content:
    step = -(-len(files) // _SKYLINE)
    bad = [file.bad for file in files]
    sizes = [max(bad[start : start + step]) for start in range(0, len(bad), step)]
    ends = short_path(files[0].path, 24), short_path(files[-1].path, 24)
    return [
        charts.skyline(sizes, *ends, "Bad rows in each file, in the order of their paths"),
        tag("p.quiet", f"Bad rows are in {dirty:,} of {len(files):,} files. The most are in:"),
    ]


def _overruns(budget: BudgetOutcome) -> Iterator[Html]:
    if any(each.scope for each in budget.exceeded):
        rows = (
            tag(
                "tr",
                tag("td", short_path(each.scope, 80) or "all the data"),
                tag("td.number", f"{each.bad:,}"),
                tag("td.number", percent(each.bad / each.rows)),
            )
            for each in budget.exceeded
        )
        title = f"Over the budget of {budget.max_bad}"
        yield tag("section", tag("h2", title), table(["Where", ">Bad rows", ">Share"], rows))
