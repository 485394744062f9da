"""Printing: a bar on a terminal, plain lines in a log."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from datacheck.cli.process import log
from datacheck.progress import Progress, log_lines
from datacheck.report.styled import Styled

_SECONDS_BETWEEN_LINES = 10


def show(content: Styled) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if not sys.stdout.isatty():
        print(content.plain)  # spares a log the time that importing rich takes
        return
    from rich.console import Console

    Console(soft_wrap=True).print(content)


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield log_lines(log, _SECONDS_BETWEEN_LINES)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), "{task.description}"
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda progress: bar.update(task, completed=progress.share, description=progress.counts)
