"""Where the work on each file runs: on this process's threads, or on a caller's executor."""

from __future__ import annotations

import math
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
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
from datacheck.run.engine import Engine, Job
from datacheck.storage.urls import is_object_store
from datacheck.threads import Threads, as_finished

T = TypeVar("T")
R = TypeVar("R")

_TASKS_A_THREAD = 2  # one runs while the other travels
MOST_ITEMS_A_TASK = 64

_ended_jobs: deque[str] = deque(maxlen=16)


class LocalWorkers:
    watches_batches = True

    def __init__(self, job: Job, threads: Threads, watch: Watch) -> None:
        self._engine = Engine(job, threads, watch)

    def map(self, work: Callable[[Engine, T], R], items: Iterable[T]) -> Generator[tuple[T, R]]:
        threads = self._engine.threads
        return as_finished(threads.pool, partial(work, self._engine), items, 2 * threads.count, threads.check)

    def describe(self) -> dict[str, Any]:
        engine = self._engine
        return {"device": engine.backend.name, "device_reason": engine.why, "threads": engine.threads.count}

    def close(self) -> None:
        """The threads are the run's own."""


class RemoteWorkers:
    """A task may run twice, or on a worker that has just started.

    The job goes only with the first tasks, and with any that a worker hands back for lack of it. Items that
    turn out to be quick travel several to a task, as a task can cost more than a small file does.
    """

    watches_batches = False

    def __init__(self, job: Job, threads: Threads, executor: Any) -> None:
        self._cluster, self._check = cluster_of(executor), threads.check
        self._job_id, self._job = uuid.uuid4().hex, self._pickled(job)
        self._submitted = 0
        self._devices: dict[str, str] = {}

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
                batch, reply = running.pop(future), self._reply(future)
                waiting.extendleft(reversed(batch[len(reply.results) :]))
                if reply.results:
                    fitting = files_fitting(reply.seconds / len(reply.results))
                    at_once = max(1, min(fitting, 2 * at_once, MOST_ITEMS_A_TASK))
                else:
                    lacked_job += 1
                for item, result in zip(batch, reply.results, strict=False):
                    _refuse_unshared(item, result)
                    yield item, result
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

    def _reply(self, future: Future[tasks.Reply]) -> tasks.Reply:
        with _cluster_errors():
            reply = future.result()
        if isinstance(reply.error, MemoryError):
            raise RetryableError("A worker ran out of memory. Give it more, or fewer threads.")
        if reply.error:
            raise reply.error
        if reply.results:
            self._devices.setdefault(*reply.device)
        return reply

    def _pickled(self, value: object) -> bytes:
        try:
            return self._cluster.dumps(value)
        except DatacheckError:
            raise
        except Exception as error:
            cause = without_secrets(str(error))
        raise UsageError(f"The file system or the schema cannot be sent to the workers: {cause}")

    def describe(self) -> dict[str, Any]:
        devices = sorted(self._devices)
        return {
            "device": "+".join(devices) or "cpu",
            "device_reason": "; ".join(self._devices[name] for name in devices),
        }

    def close(self) -> None:
        _ended_jobs.append(self._job_id)
        self._cluster.tell_workers(tasks.end_job, self._job_id)


Workers = LocalWorkers | RemoteWorkers


def workers_for(executor: Any, job: Job, threads: Threads, watch: Watch) -> Workers:
    return LocalWorkers(job, threads, watch) if executor is None else RemoteWorkers(job, threads, executor)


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
