"""Printing: a bar on a terminal, plain lines in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from datacheck.report.styled import Styled

if TYPE_CHECKING:
    from datacheck.scan.options import Progress

_SECONDS_BETWEEN_LINES = 10


def show(content: Styled) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if not sys.stdout.isatty():
        print(content.plain)  # spares a log the time that importing rich takes
        return
    from rich.console import Console

    Console(soft_wrap=True).print(content)


def _in_words(progress: Progress) -> str:
    return f"{progress.rows:,} rows, {progress.bad:,} bad"


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), "{task.description}"
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda progress: bar.update(task, completed=progress.share, description=_in_words(progress))


def _log_lines() -> Callable[[Progress], None]:
    last = time.monotonic()

    def log(progress: Progress) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"datacheck: {progress.share:.0%}, {_in_words(progress)}", file=sys.stderr, flush=True)

    return log
