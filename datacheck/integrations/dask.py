"""Spreading a run's files over a Dask cluster."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any

from datacheck.credentials import without_credentials, without_secrets
from datacheck.errors import RetryableError, UsageError, missing_extra
from datacheck.run.cluster import Cluster

__all__ = ["connect"]

_SECONDS_BETWEEN_COUNTS = 2
_SECONDS_WITHOUT_WORKERS = 600  # enough for a cluster that scales from nothing
_SECONDS_TO_TELL = 5


@contextmanager
def connect(address: str) -> Iterator[Executor]:
    """An executor on the cluster of the scheduler at this address, such as tcp://host:8786."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("Running on a Dask cluster", "dask") from None
    shown = without_credentials(address)
    if not address.strip():  # Dask would start a cluster of its own
        raise UsageError("The scheduler's address is empty.")
    try:
        client = Client(address, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise UsageError(
            f"{shown} is no address of a Dask scheduler: {without_secrets(str(error))}"
        ) from None
    except OSError as error:
        raise RetryableError(
            f"Cannot reach the scheduler at {shown}: {without_secrets(str(error))}"
        ) from None
    try:
        yield client.get_executor(pure=False)
    finally:
        with suppress(OSError):
            client.close(timeout=_SECONDS_TO_TELL)


class DaskCluster(Cluster):
    """From a client, or from one of its executors, whose choice of workers and resources then holds."""

    def __init__(self, given: Any) -> None:
        is_executor = isinstance(given, Executor)
        super().__init__(given if is_executor else given.get_executor(pure=False))
        self._client = getattr(given, "_client") if is_executor else given  # noqa: B009
        self._threads, self._counted, self._had_workers = 0, -math.inf, time.monotonic()

    def threads(self) -> int:
        if (now := time.monotonic()) - self._counted > _SECONDS_BETWEEN_COUNTS:
            self._threads, self._counted = sum(self._client.nthreads().values()), now
            if self._threads:
                self._had_workers = now
            elif now - self._had_workers > _SECONDS_WITHOUT_WORKERS:
                raise RetryableError(f"The cluster has had no worker for {_SECONDS_WITHOUT_WORKERS} seconds.")
        return self._threads

    def dumps(self, value: object) -> bytes:
        """As Dask would, so that a pandera check may be a lambda."""
        from distributed.protocol.pickle import cloudpickle

        pickled: bytes = cloudpickle.dumps(value)
        return pickled

    def tell_workers(self, function: Callable[[str], None], argument: str) -> None:
        client = self._client
        with suppress(Exception):  # a worker that is not told drops the job once it has lain idle
            if client.status == "running":
                client.sync(
                    client.run, function, argument, on_error="ignore", callback_timeout=_SECONDS_TO_TELL
                )
