"""How a run is to be done. `datacheck.validate` documents each option."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import field
from typing import TYPE_CHECKING, Any

from datacheck.memory import Memory
from datacheck.progress import Progress
from datacheck.records import record
from datacheck.rules.backend import DeviceChoice
from datacheck.schema.values import Budget
from datacheck.storage import Location

if TYPE_CHECKING:
    from datacheck.report.drift.judging import Baseline


@record
class Options:
    out: Location | None = None
    clean: Location | None = None
    state: Location | None = None  # given only with --resume
    max_bad: Budget | None = None
    budget_new_files: bool = False
    fail_fast: bool = False
    device: DeviceChoice = "auto"
    gpu_memory: int | None = None
    memory: Memory = field(default_factory=Memory)
    threads: int | None = None
    io_threads: int = 32
    profile: bool = False
    baselines: tuple[Baseline, ...] = ()
    screen: bool = True
    executor: Executor | Any = None  # or a Dask client
    progress: Callable[[Progress], None] | None = None
    cancel: threading.Event | None = None

    def budget(self, declared: Budget | None) -> Budget:
        return self.max_bad or declared or Budget()
