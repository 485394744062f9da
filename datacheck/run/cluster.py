"""What a run needs to know of an executor beyond submitting to it."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from datacheck.errors import UsageError


class Cluster:
    """Any executor. The standard interface tells neither its size nor how to reach each worker."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    def threads(self) -> int:
        """How many tasks it runs at once."""
        return getattr(self.executor, "_max_workers", None) or max(32, os.cpu_count() or 1)

    def dumps(self, value: object) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def tell_workers(self, function: Callable[[str], None], argument: str) -> None:
        """Call it on whichever workers can be reached: here, only on those that are threads."""
        function(argument)


def cluster_of(executor: Any) -> Cluster:
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(executor, distributed.Client | distributed.cfexecutor.ClientExecutor):
        from datacheck.integrations.dask import DaskCluster

        return DaskCluster(executor)
    if not isinstance(executor, Executor):
        raise UsageError(
            f"`executor` is a concurrent.futures.Executor or a Dask Client, not {type(executor).__name__}."
        )
    return Cluster(executor)
