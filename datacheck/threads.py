"""One pool of threads for files and the row groups within them, and one that waits for a store."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, TypeVar

from datacheck.errors import RetryableError, UsageError
from datacheck.memory import available_cores

T = TypeVar("T")
R = TypeVar("R")


class Threads:
    def __init__(
        self, count: int | None = None, cancel: threading.Event | None = None, io_count: int = 1
    ) -> None:
        if count is not None and count < 1:
            raise UsageError(f"The number of threads is 1 or more, not {count}.")
        self.count = count or available_cores()
        self.pool = ThreadPoolExecutor(self.count, "datacheck")
        self.io_count, self._this_thread = io_count, threading.local()
        marking = self._this_thread, "is_for_io", True
        self.io_pool = ThreadPoolExecutor(io_count, "datacheck-io", setattr, marking)
        self._cancel = cancel
        self._closed = False

    def __enter__(self) -> Threads:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self.io_pool.shutdown(cancel_futures=True)  # first, as its threads wait for the others
        self.pool.shutdown(cancel_futures=True)

    def compute(self, work: Callable[[], R]) -> R:
        """Call it on one of the `count` threads, so that those of `io_pool` only ever wait."""
        is_for_io = getattr(self._this_thread, "is_for_io", False)
        return self.pool.submit(work).result() if is_for_io else work()

    def request_each(self, work: Callable[[T], object], items: Iterable[T]) -> None:
        """Call it for all items on `io_pool`. No call is still running when this returns or raises."""
        items, running = iter(items), deque[Future[object]]()
        try:
            while True:
                running += (
                    self.io_pool.submit(work, item)
                    for item in islice(items, 2 * self.io_count - len(running))
                )
                if not running:
                    return
                running[0].result()
                running.popleft()
        finally:
            wait([future for future in running if not future.cancel()])

    def check(self) -> None:
        """Called between batches, so that a run that is over does not go on reading."""
        if self._closed or (self._cancel and self._cancel.is_set()):
            raise RetryableError("The run was cancelled.")

    def in_order(self, work: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
        """Map a few items ahead on threads that are idle. The caller works too, so a task may call this."""
        if self.count == 1:
            yield from map(work, items)
            return
        items = iter(items)
        window: deque[list[Any]] = deque([item, None] for item in islice(items, 1))
        try:
            while window:
                window += (
                    [item, self.pool.submit(work, item)]
                    for item in islice(items, 2 * self.count - len(window))
                )
                for entry in window:
                    if window[0][1] and window[0][1].done():
                        break
                    if entry[1] is None or entry[1].cancel():
                        entry[1] = _run_here(work, entry[0])
                yield window.popleft()[1].result()
                window += ([item, None] for item in islice(items, 0 if window else 1))
        finally:
            wait([future for _, future in window if future and not future.cancel()])


def _run_here(work: Callable[[T], R], item: T) -> Future[R]:
    future: Future[R] = Future()
    try:
        future.set_result(work(item))
    except Exception as error:  # raised in its turn, so that which error wins does not depend on timing
        future.set_exception(error)
    return future


def as_finished(
    executor: Executor, work: Callable[[T], R], items: Iterable[T], in_flight: int, check: Callable[[], None]
) -> Generator[tuple[T, R]]:
    """Map with a bounded number of tasks submitted, in whatever order they finish."""
    items = iter(items)
    running: dict[Future[R], T] = {}
    try:
        while True:
            running |= {executor.submit(work, item): item for item in islice(items, in_flight - len(running))}
            if not running:
                return
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
            check()
    finally:
        for future in running:
            future.cancel()
