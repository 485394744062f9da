"""Values that are made on first use, in ways that survive a fork.

A data loader forks its workers while other threads run. A lock that one of them holds at that moment stays
locked in the child for ever, and on Python 3.11 `functools.cached_property` has such a lock.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property", "fork_safe_lock"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """As in Python 3.12: two threads may both compute the value, and the first one's is kept."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


class _LockOfEachProcess:
    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *_: object) -> None:
        self._locks[os.getpid()].release()


def fork_safe_lock() -> AbstractContextManager[None]:
    """A lock for a `with` block. A forked child finds it free."""
    return _LockOfEachProcess()
