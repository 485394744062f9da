"""Workers in other processes: those of a caller's executor, or of Spark."""

from __future__ import annotations

import math
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from datacheck.check.result import FileResult
from datacheck.check.scanner import Watch
from datacheck.credentials import without_secrets
from datacheck.errors import DatacheckError, RetryableError, UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile
from datacheck.run import tasks
from datacheck.run.cleaning import Copy
from datacheck.run.cluster import cluster_of
from datacheck.run.engine import Engine, Job, warn_of_no_screen
from datacheck.run.spark import SparkCluster
from datacheck.storage.urls import is_object_store
from datacheck.threads import Threads

T = TypeVar("T")
R = TypeVar("R")

_TASKS_A_THREAD = 2  # one runs while the other travels
MOST_ITEMS_A_TASK = 64
_SPARK_TASKS_A_THREAD = 4  # so that the executors finish together
_BYTES_A_SPARK_TASK = 128 << 20  # as Spark itself divides files
_ended_jobs: deque[str] = deque(maxlen=16)


class _DistantWorkers:
    """What all workers in other processes share: the pickled job, and the reading of their replies."""

    watches_batches = False

    def __init__(self, job: Job, dumps: Callable[[object], bytes]) -> None:
        self._dumps = dumps
        self._job_id, self._job = uuid.uuid4().hex, self._pickled(job)
        self._devices: dict[str, str] = {}
        self._has_warned = False

    def _pickled(self, value: object) -> bytes:
        try:
            return self._dumps(value)
        except DatacheckError:
            raise
        except Exception as error:
            cause = without_secrets(str(error))
        raise UsageError(f"The file system or the schema cannot be sent to the workers: {cause}")

    def _results(self, batch: list[T], reply: tasks.Reply) -> Iterator[tuple[T, Any]]:
        if isinstance(reply.error, MemoryError):
            raise RetryableError("A worker ran out of memory. Give it more, or fewer threads.")
        if reply.error:
            raise reply.error
        if reply.results:
            self._devices.setdefault(*reply.device)
        if reply.lacks_screen and not self._has_warned:
            self._has_warned = True
            warn_of_no_screen("A worker")
        for item, result in zip(batch, reply.results, strict=False):
            _refuse_unshared(item, result)
            yield item, result

    def describe(self) -> dict[str, Any]:
        devices = sorted(self._devices)
        return {
            "device": "+".join(devices) or "cpu",
            "device_reason": "; ".join(self._devices[name] for name in devices),
        }

    def close(self) -> None:
        """A worker that gets a later job then drops this one."""
        _ended_jobs.append(self._job_id)


class RemoteWorkers(_DistantWorkers):
    """A task may run twice, or on a worker that has just started.

    The job goes only with the first tasks, and with any that a worker hands back for lack of it. Items that
    turn out to be quick travel several to a task, as a task can cost more than a small file does.
    """

    def __init__(self, job: Job, threads: Threads, executor: Any) -> None:
        self._cluster, self._check = cluster_of(executor), threads.check
        super().__init__(job, self._cluster.dumps)
        self._submitted = 0

    def map(self, work: Callable[[Engine, T], R], items: Iterable[T]) -> Generator[tuple[T, R]]:
        items, at_once, lacked_job = iter(items), 1, 0
        waiting: deque[T] = deque()
        running: dict[Future[tasks.Reply], list[T]] = {}
        finished: SimpleQueue[Future[tasks.Reply]] = SimpleQueue()
        try:
            while True:
                self._check()
                with _cluster_errors():
                    threads = max(self._cluster.threads(), 1)
                while len(running) < (slots := _TASKS_A_THREAD * threads):
                    # Looking ahead lets tasks shrink towards the end, so that the workers finish together.
                    waiting += islice(items, max(0, 1 + slots * (at_once - 1) - len(waiting)))
                    if not waiting:
                        break
                    batch = [waiting.popleft() for _ in range(min(at_once, math.ceil(len(waiting) / slots)))]
                    future = self._submit(work, batch, with_job=lacked_job > 0 or self._submitted < threads)
                    running[future], lacked_job = batch, max(0, lacked_job - 1)
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=0.2)
                except Empty:
                    continue
                with _cluster_errors():
                    batch, reply = running.pop(future), future.result()
                waiting.extendleft(reversed(batch[len(reply.results) :]))
                if reply.results:
                    fitting = files_fitting(reply.seconds / len(reply.results))
                    at_once = max(1, min(fitting, 2 * at_once, MOST_ITEMS_A_TASK))
                else:
                    lacked_job += 1
                yield from self._results(batch, reply)
        finally:
            for future in running:
                with suppress(Exception):  # the cluster may be gone
                    future.cancel()

    def _submit(self, work: object, batch: list[T], *, with_job: bool) -> Future[tasks.Reply]:
        job, ended = (self._job, tuple(_ended_jobs)) if with_job else (None, ())
        task = tasks.Task(self._job_id, self._pickled((work, batch)), job, ended)
        self._submitted += 1
        with _cluster_errors():
            return self._cluster.executor.submit(tasks.run_task, task)

    def close(self) -> None:
        super().close()
        self._cluster.tell_workers(tasks.end_job, self._job_id)


class SparkWorkers(_DistantWorkers):
    """Each `map` is one Spark job, so all items are divided among its tasks beforehand."""

    def __init__(self, job: Job, threads: Threads, watch: Watch, session: Any) -> None:
        self._cluster, self._check, self._halt = SparkCluster(session), threads.check, watch.halt
        super().__init__(job, self._cluster.dumps)

    def map(self, work: Callable[[Engine, T], R], items: Iterable[T]) -> Generator[tuple[T, R]]:
        """If the run halts meanwhile, this ends without the remaining results."""
        was_halted = self._halt.is_set()
        with _cluster_errors():
            threads = self._cluster.threads()
        if not (batches := _divided(list(items), threads)):
            return
        ended = tuple(_ended_jobs)
        listed = [
            tasks.Task(self._job_id, self._pickled((work, batch)), None, ended, may_hand_back=False)
            for batch in batches
        ]
        with closing(self._cluster.run(self._job, listed)) as arrivals:
            for arrival in arrivals:
                if arrival:
                    number, reply = arrival
                    yield from self._results(batches[number], reply)
                self._check()
                if self._halt.is_set() and not was_halted:
                    return


def _divided(items: list[T], threads: int) -> list[list[T]]:
    """The items of each Spark task. They are dealt out by size, so that the tasks take about equally long."""
    count = max(
        _SPARK_TASKS_A_THREAD * threads,
        math.ceil(len(items) / MOST_ITEMS_A_TASK),
        math.ceil(sum(map(_bytes_of, items)) / _BYTES_A_SPARK_TASK),
    )
    largest_first = sorted(items, key=_bytes_of, reverse=True)
    return [largest_first[first::count] for first in range(min(count, len(items)))]


def _bytes_of(item: object) -> int:
    part = item.scanned.part if isinstance(item, Copy) else item
    return part.size if isinstance(part, DataFile) else 0


def files_fitting(seconds_each: float) -> int:
    """How many a task should get through with time to spare."""
    return int(0.8 * tasks.SECONDS / max(seconds_each, 1e-6))


@contextmanager
def _cluster_errors() -> Iterator[None]:
    try:
        yield
    except DatacheckError:
        raise
    except Exception as error:
        cause = without_secrets(f"{type(error).__name__}: {error}".removesuffix(": "))
        raise RetryableError(f"The cluster could not finish. {cause}") from None


def _refuse_unshared(item: object, result: object) -> None:
    """A file that only the worker misses says nothing about the data, and one that only it has is lost."""
    match item, result:
        case DataFile() as part, FileResult(findings=findings) if _only_we_see(part, findings):
            problem = f"A worker cannot see {part.location}."
        case Copy(scanned), Finding() as finding if _only_we_see(scanned.part, [finding]):
            problem = f"A worker cannot see {scanned.part.location}, or its quarantined rows."
        case Copy(_, target), None if not is_object_store(target.filesystem) and not target.is_file():
            problem = f"A worker wrote {target} where this machine cannot see it."
        case _:
            return
    raise UsageError(f"{problem} All workers need the data and the output folders at the same paths.")


def _only_we_see(part: DataFile, findings: Iterable[Finding]) -> bool:
    return any(finding.cause == "file_gone" for finding in findings) and part.location.is_file()
