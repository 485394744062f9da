"""HTML in which every plain string is text.

The page is rendered on every run, and loading jinja2 and compiling a template take ten times as long as this.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import TypeAlias, TypeVar

from datacheck.text import printable

T = TypeVar("T")
_LONGEST_TEXT = 1500


class Html(str):
    """Markup that is ready to be written."""


Content: TypeAlias = "str | Iterable[Content] | None"


def markup(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else escape(printable(content, _LONGEST_TEXT))
    return "".join(map(markup, content)) if content else ""


def tag(name: str, *children: Content, **attributes: str | float) -> Html:
    """`name` may end in classes, as in "p.hint.small"."""
    name, _, classes = name.partition(".")
    opening = f'{name} class="{classes.replace(".", " ")}"' if classes else name
    for key, value in attributes.items():
        opening += f' {key.replace("_", "-")}="{markup(str(value))}"'
    return Html(f"<{opening}>{markup(children)}</{name}>")


def prose(sentence: str) -> Content:
    """What stands between backticks becomes code."""
    pieces = sentence[:_LONGEST_TEXT].split("`")
    if not len(pieces) % 2:
        return sentence
    return [tag("code", piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def table(heads: Sequence[str], rows: Iterable[Html]) -> Html:
    """A head that starts with > stands over numbers."""
    cells = (tag("th.number", head[1:]) if head[0] == ">" else tag("th", head) for head in heads)
    return tag("div.scrolls", tag("table", tag("thead", tag("tr", cells)), tag("tbody", rows)))


def fitting(items: Iterable[T], render: Callable[[T], Html], kilobytes: int) -> list[Html]:
    """As many as fit. Each part of the page has such an allowance, which bounds its size and its time."""
    room, shown = 1000 * kilobytes, []
    for item in items:
        shown.append(render(item))
        if (room := room - len(shown[-1].encode())) <= 0:
            break
    return shown


def left_out(count: int) -> Html | None:
    return tag("p.quiet", f"And {count:,} more, in report.json.") if count > 0 else None
