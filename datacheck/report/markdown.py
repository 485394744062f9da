"""A short summary for a chat message or a pull request.

It has only bold text, lists and code spans, as chats show no tables. Users' text stands only in code spans.
"""

from __future__ import annotations

from collections.abc import Iterator

from datacheck.report.brief import BriefFault, error_text, inert, worst_faults
from datacheck.report.contents import Contents
from datacheck.report.words import counted, headline, listed, short_path


def render_markdown(report: Contents) -> str:
    faults, left_out = worst_faults(report)
    items = [*map(_item, faults), *[f"- and {left_out:,} more in the report"] * bool(left_out)]
    verdict = f"**datacheck: {report.status.upper()}** {headline(report)}"
    return "\n\n".join(filter(None, [verdict, "\n".join(items), *_closing(report)])) + "\n"


def render_error(error: BaseException) -> str:
    return f"**datacheck: ERROR** no verdict on the data\n\n{_code(error_text(error))}\n"


def _item(fault: BriefFault) -> str:
    facts = [
        fault.column and _code(fault.column),
        f"**{fault.rule}**",
        "(warning)" * (fault.severity == "warning"),
        fault.rows and f"in {counted(fault.rows, 'row')}" + ", first" * bool(fault.file),
        fault.file and f"in {_code(fault.file)}",
        fault.likewise and f"(and {fault.likewise:,} more with this cause)",
    ]
    return f"- {' '.join(str(fact) for fact in facts if fact)}\n  - {_code(fault.hint)}"


def _closing(report: Contents) -> Iterator[str]:
    budget, run = report.budget, report.run
    if budget.exceeded:
        scopes = listed((each.scope for each in budget.exceeded if each.scope), 3)
        where = f" in {_code(scopes)}" * bool(scopes)
        yield f"The budget of {_code(budget.max_bad)} bad rows is exceeded{where}."
    if run.clean_withheld:
        yield "No clean copy was published, as the run failed."
    data = run.data or []
    places = {"Data": data[0] if data else None, "Clean copy": run.clean, "Report": run.out}
    more = {"Data": f" and {len(data) - 1:,} more" * (len(data) > 1)}
    yield ", ".join(
        f"{name}: {_code(short_path(path, 200))}{more.get(name, '')}" for name, path in places.items() if path
    )


def _code(printable_text: str) -> str:
    """Chats know only spans of one backtick, so one within the text becomes a quote."""
    return "`" + inert(printable_text).replace("`", "'") + "`"
