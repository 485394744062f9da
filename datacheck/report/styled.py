"""Coloured text for a terminal. rich takes 50 ms to load, so it is loaded only to show the colours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.text import Text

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

    def __rich__(self) -> Text:
        from rich.text import Text

        return Text.assemble(*self._spans)


def joined(separator: str, parts: Iterable[str | tuple[str, str] | Styled]) -> Styled:
    return Styled(*[each for part in parts for each in (separator, part)][1:])
