"""Coloured text for a terminal. rich takes 50 ms to load, so it is loaded only to show the colours."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions
    from rich.text import Text

_INDENT = "  "
COLOURS = {"passed": "green", "tolerated": "yellow", "failed": "red", "error": "red", "warning": "yellow"}


class Styled:
    """Made of plain strings, pairs of a string and a style of rich's, and other such texts."""

    def __init__(self, *parts: str | tuple[str, str] | Styled) -> None:
        self._spans: list[tuple[str, str]] = []
        for part in parts:
            if isinstance(part, Styled):
                self._spans += part._spans
            else:
                self._spans.append((part, "") if isinstance(part, str) else part)

    @property
    def plain(self) -> str:
        return "".join(text for text, _ in self._spans)

    def height(self, width: int) -> int:
        """The lines that it takes on a screen."""
        pieces = (piece for line in self.plain.split("\n") for piece in _pieces(line, width))
        return sum(-(-(len(indent) + part.stop - part.start) // width) or 1 for indent, part in pieces)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        from rich.text import Text

        for line in Text.assemble(*self._spans).split(allow_blank=True):
            yield from (
                Text.assemble(indent, line[part]) for indent, part in _pieces(line.plain, console.width)
            )


def _pieces(line: str, width: int) -> Iterator[tuple[str, slice]]:
    """Each screen line's indent and text. Lines break only at spaces, so that a long path can be copied."""
    if len(line) <= width:
        yield "", slice(0, len(line))
        return
    room = max(width - len(_INDENT) - 1, 0)
    for at, found in enumerate(re.finditer(rf"[^ ](?:.{{0,{room}}}(?<! )(?= |$)|[^ ]*)", line)):
        yield (_INDENT, slice(*found.span())) if at else ("", slice(0, found.end()))


def joined(separator: str, parts: Iterable[str | tuple[str, str] | Styled]) -> Styled:
    return Styled(*[each for part in parts for each in (separator, part)][1:])
