"""Where the work on each file runs: on this process's threads, or on a caller's executor."""

from __future__ import annotations

import pickle
import threading
import uuid
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from datacheck.errors import DatacheckError, RetryableError
from datacheck.scan.engine import Engine, Job, Watch
from datacheck.scan.threads import Threads, as_finished
from datacheck.storage.trouble import without_credentials

T = TypeVar("T")
R = TypeVar("R")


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


class RemoteWorkers:
    """A task may run twice or on a worker that has just started, so it carries all that it needs."""

    watches_batches = False

    def __init__(self, job: Job, threads: Threads, executor: Executor, in_flight: int = 64) -> None:
        self._job = _Parcel(uuid.uuid4().hex, pickle.dumps(job))
        self._threads, self._executor, self._in_flight = threads, executor, in_flight
        self._devices: dict[str, str] = {}

    def map(self, work: Callable[[Engine, T], R], items: Iterable[T]) -> Generator[tuple[T, R]]:
        task = _Task(self._job, work)
        try:
            for item, (result, device, why) in as_finished(
                self._executor, task, items, self._in_flight, self._threads.check
            ):
                self._devices[device] = why
                yield item, result
        except DatacheckError:
            raise
        except Exception as error:
            raise RetryableError(without_credentials(f"The cluster could not finish: {error!r}")) from error

    def describe(self) -> dict[str, Any]:
        devices = sorted(self._devices)
        return {
            "device": "+".join(devices) or "cpu",
            "device_reason": "; ".join(self._devices[name] for name in devices),
        }


@dataclass(frozen=True)
class _Parcel:
    """A job that a worker unpacks only once."""

    id: str
    pickled: bytes


_engines: dict[str, Engine] = {}
_engines_lock = threading.Lock()


@dataclass(frozen=True)
class _Task(Generic[T, R]):
    job: _Parcel
    work: Callable[[Engine, T], R]

    def __call__(self, item: T) -> tuple[R, str, str]:
        with _engines_lock:
            if self.job.id not in _engines:
                while len(_engines) > 1:  # vocabularies are large: keep this run's and one other's
                    del _engines[next(iter(_engines))]
                _engines[self.job.id] = Engine(pickle.loads(self.job.pickled), Threads(1))
            engine = _engines[self.job.id]
        return self.work(engine, item), engine.backend.name, engine.why
