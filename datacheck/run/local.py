"""Spreading files over this process's threads so that small ones cost little besides their scan."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TypeVar

from datacheck.inputs.discovery import DataFile
from datacheck.limits import MIB
from datacheck.run.engine import Engine
from datacheck.run.workers import LocalWorkers
from datacheck.threads import as_finished

T = TypeVar("T")
R = TypeVar("R")

_BYTES_A_TASK, _MOST_FILES_A_TASK = 8 * MIB, 32
_FEWEST_TASKS_A_THREAD = 16  # so that the threads finish together


class FileWorkers(LocalWorkers):
    def map_waiting(self, work: Callable[[Engine, T], R], items: Iterable[T]) -> Generator[tuple[T, R]]:
        """As `map`, for work that waits for a store. It must leave its computing to `Threads.compute`."""
        threads = self._engine.threads
        return as_finished(
            threads.io_pool, partial(work, self._engine), items, threads.io_count, threads.check
        )

    def map_files(
        self, work: Callable[[Engine, DataFile], R], files: list[DataFile]
    ) -> Generator[tuple[DataFile, R]]:
        """As `map`, with several small files to a task. None is started once the scan is halted."""
        threads, halt = self._engine.threads, self._engine.watch.halt
        fitting = _BYTES_A_TASK // max(1, max((file.size for file in files), default=1))
        spare = len(files) // (_FEWEST_TASKS_A_THREAD * threads.count)
        at_once, unstarted = max(1, min(fitting, spare, _MOST_FILES_A_TASK)), iter(files)

        def tasks() -> Iterator[list[DataFile]]:
            while not halt.is_set() and (task := list(islice(unstarted, at_once))):
                yield task

        def work_on_all(engine: Engine, task: list[DataFile]) -> list[R]:
            return [work(engine, file) for file in task]

        with closing(self.map(work_on_all, tasks())) as finished:
            for task, results in finished:
                yield from zip(task, results, strict=True)
