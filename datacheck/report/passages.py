"""Decoded text for a terminal. Its marks are signs as well as colours, so that a log keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from datacheck.report.styled import Styled
from datacheck.text import printable
from datacheck.tokens.passages import TextRun


def passage_line(runs: Sequence[TextRun], most: int) -> Styled:
    """`most` bounds the characters of each run."""
    parts: list[str | tuple[str, str]] = []
    for is_learned, own in groupby(runs, lambda run: run.learned):
        texts = [
            (f">>{printable(run.text, most)}<<", "bold red")
            if run.offends
            else (printable(run.text, most), "green" if is_learned else "")
            for run in own
        ]
        parts += [("⟦", "green"), *texts, ("⟧", "green")] if is_learned else texts
    title = "text, ⟦learned⟧" if any(run.learned for run in runs) else "text"
    return Styled((f"  {title}: ", "dim"), *parts)
