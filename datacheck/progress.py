"""How far a run has come."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)  # unlike a `record`, it also refuses a user's assignment
class Progress:
    share: float  # of the data's bytes
    rows: int
    bad: int

    @property
    def counts(self) -> str:
        return f"{self.rows:,} rows, {self.bad:,} bad"


def log_lines(write: Callable[[str], None], seconds_between: float) -> Callable[[Progress], None]:
    last = time.monotonic()

    def log(progress: Progress) -> None:
        nonlocal last
        if time.monotonic() - last >= seconds_between:
            last = time.monotonic()
            write(f"{progress.share:.0%}, {progress.counts}")

    return log
