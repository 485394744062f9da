"""Where the work on each file runs: on this process's threads, on a caller's executor, or on Spark."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from datacheck.check.scanner import Watch
from datacheck.inputs.discovery import DataFile
from datacheck.limits import MIB
from datacheck.run.engine import Engine, Job, lacks_screen, warn_of_no_screen
from datacheck.threads import Threads, as_finished

if TYPE_CHECKING:
    from datacheck.run.distant import RemoteWorkers, SparkWorkers

Workers: TypeAlias = "LocalWorkers | RemoteWorkers | SparkWorkers"
T = TypeVar("T")
R = TypeVar("R")

_BYTES_A_TASK, _MOST_FILES_A_TASK = 16 * MIB, 128
_FEWEST_TASKS_A_THREAD = 16  # so that the threads finish together


class LocalWorkers:
    watches_batches = True

    def __init__(self, job: Job, threads: Threads, watch: Watch) -> None:
        self._engine = Engine(job, threads, watch)
        if lacks_screen(job):
            warn_of_no_screen("This installation")

    def map(self, work: Callable[[Engine, T], R], items: Iterable[T]) -> Generator[tuple[T, R]]:
        threads = self._engine.threads
        return as_finished(threads.pool, partial(work, self._engine), items, 2 * threads.count, threads.check)

    def map_waiting(self, work: Callable[[Engine, T], R], items: Iterable[T]) -> Generator[tuple[T, R]]:
        """As `map`, for work that waits for a store. It must leave its computing to `Threads.compute`."""
        threads = self._engine.threads
        return as_finished(
            threads.io_pool, partial(work, self._engine), items, threads.io_count, threads.check
        )

    def map_files(
        self, work: Callable[[Engine, list[DataFile]], list[R]], files: list[DataFile]
    ) -> Generator[tuple[DataFile, R]]:
        """As `map`, with several small files to a task. None is started once the scan is halted."""
        threads, halt = self._engine.threads, self._engine.watch.halt
        most = min(len(files) // (_FEWEST_TASKS_A_THREAD * threads.count), _MOST_FILES_A_TASK)
        tasks = takewhile(lambda task: not halt.is_set(), _in_tasks(files, most))
        with closing(self.map(work, tasks)) as finished:
            for task, results in finished:
                yield from zip(task, results, strict=True)

    def describe(self) -> dict[str, Any]:
        engine = self._engine
        return {"device": engine.backend.name, "device_reason": engine.why, "threads": engine.threads.count}

    def close(self) -> None:
        """The threads are the run's own."""


def workers_for(executor: Any, job: Job, threads: Threads, watch: Watch) -> Workers:
    if executor is None:
        return LocalWorkers(job, threads, watch)
    from datacheck.run.distant import RemoteWorkers, SparkWorkers
    from datacheck.run.spark import is_of_spark

    if is_of_spark(executor):
        return SparkWorkers(job, threads, watch, executor)
    return RemoteWorkers(job, threads, executor)


def _in_tasks(files: list[DataFile], most: int) -> Iterator[list[DataFile]]:
    task: list[DataFile] = []
    size = 0
    for file in files:
        if task and (len(task) >= most or size + file.size > _BYTES_A_TASK):
            yield task
            task, size = [], 0
        task.append(file)
        size += file.size
    if task:
        yield task
