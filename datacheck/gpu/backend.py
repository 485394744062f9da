"""The GPU backend: which device and stream a batch goes to, and in how many pieces."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from datacheck.columns.column import Array, Columns, Indices
from datacheck.columns.counting import Bins, countable
from datacheck.errors import RetryableError, UsageError
from datacheck.gpu.batch import DeviceBatch
from datacheck.gpu.checks import KernelPlan
from datacheck.gpu.counting import count_bins_on_gpu
from datacheck.gpu.device import Device, made_current
from datacheck.gpu.job import KernelJob, job_layout
from datacheck.gpu.pieces import by_halves
from datacheck.gpu.self_test import finds_planted_faults
from datacheck.gpu.transfer import TooLarge
from datacheck.rules import Rule
from datacheck.rules.backend import CpuBackend
from datacheck.rules.base import Marks

_PLANS_KEPT = 32


class GpuBackend:
    """Host arrays go to the calling thread's device, on a stream of that thread's own.

    Resident arrays are checked where they lie, on their device's current stream.
    """

    name = "gpu"

    def __init__(self, cupy: Any, memory: int | None) -> None:
        self.cupy = cupy
        self._memory = memory
        runtime = cupy.cuda.runtime
        names = [
            runtime.getDeviceProperties(index)["name"].decode() for index in range(runtime.getDeviceCount())
        ]
        self.description = ", ".join(
            name if names.count(name) == 1 else f"{names.count(name)} x {name}"
            for name in dict.fromkeys(names)
        )
        first = runtime.getDevice()
        self._turns: Iterator[int] = itertools.cycle([*range(first, len(names)), *range(first)])
        self._devices: dict[int, Device] = {}
        self._opening = [threading.Lock() for _ in names]
        self._thread = threading.local()
        self._plans: dict[tuple[int, ...], KernelPlan] = {}

    def device(self, index: int | None = None) -> Device:
        """That device, or the calling thread's. It is opened only when needed, as that takes memory on it."""
        if index is None:
            if not hasattr(self._thread, "device"):
                self._thread.device = next(self._turns)
            index = self._thread.device
        if index not in self._devices:
            with self._opening[index]:
                if index not in self._devices:
                    self._devices[index] = self._open(index)
        return self._devices[index]

    def _open(self, index: int) -> Device:
        device = Device(self.cupy, index, self._memory)
        if not finds_planted_faults(lambda rules, columns: self._locate(KernelPlan(rules), columns, device)):
            failure = f"GPU {index} failed its self-test: it did not find the faults planted for it."
            # If another device has passed, a new try may land on one that works.
            raise RetryableError(failure) if self._devices else UsageError(f"No GPU is usable: {failure}")
        return device

    def current(self, index: int) -> AbstractContextManager[None]:
        """For CuPy's own operations on that device, which need none of our kernels."""
        return made_current(self.cupy, index)

    def keep_to_one_device(self) -> None:
        """For a cluster's worker, which sees its neighbours' devices after its own."""
        self._turns = itertools.repeat(next(iter(self._devices)))

    def count_bins(self, values: Array, bins: Bins, counts: Indices) -> Array:
        found, outside = count_bins_on_gpu(countable(values), bins, self.device())
        counts += found
        return outside

    def locate(self, rules: Sequence[Rule], columns: Columns) -> list[Marks]:
        # Hashing the rules would slow a live batch. A plan keeps them alive, so their ids stay theirs.
        key = tuple(map(id, rules))
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            plan = self._plans[key] = KernelPlan(rules)
        found = self._locate(plan, columns) if plan.on_device else []
        if plan.on_host:
            found += CpuBackend().locate(plan.on_host, columns)
            found.sort(key=lambda marks: key.index(id(marks.rule)))
        return found

    def _locate(
        self, plan: KernelPlan, columns: Columns, device: Device | None = None, by_row: bool = False
    ) -> list[Marks]:
        batch = DeviceBatch(plan.columns, columns, job_layout())
        device = device or self.device(*batch.devices or _first_home(columns))

        def again(rules: Sequence[Rule], columns: Columns, by_row: bool = by_row) -> list[Marks]:
            return self._locate(KernelPlan(rules), columns, device, by_row)

        with device.current():
            checks = plan.checks(batch.shape, device.index, device.address_of)
            if not checks.rules:
                return []
            stream = self.cupy.cuda.get_current_stream() if batch.devices else device.stream()
            job = KernelJob(batch.layout, checks, batch.counts, by_row=by_row)
            try:
                counts, found = _run(device, stream, batch, job)
            except TooLarge:
                if half := len(checks.rules) // 2:
                    return again(checks.rules[:half], columns) + again(checks.rules[half:], columns)
                if batch.devices or columns[checks.rules[0].column].rows < 2:
                    raise
                return by_halves(again, checks.rules[0], columns)
        return (
            again(list(itertools.compress(checks.rules, counts)), columns, True) if found is None else found
        )


def _first_home(columns: Columns) -> list[int]:
    """The device of a resident array, if there is one. Its batch belongs there even if no kernel reads it."""
    arrays = (array for column in columns.values() for array in (*column.offsets, column.values))
    return [array.data.device_id for array in arrays if hasattr(array, "__cuda_array_interface__")][:1]


def _run(
    device: Device, stream: Any, batch: DeviceBatch, job: KernelJob
) -> tuple[Indices, list[Marks] | None]:
    with device.workspace(batch.layout, job.mirrored, stream) as work:
        batch.stage(work)
        job.send(work, batch.words, stream)
        job.launch(device, work)
        work.fetch(job.counts_at, job.mirrored, stream)
        stream.synchronize()
        counts = job.counts(work)
        return counts, job.marks(work, counts) if np.count_nonzero(counts) else []
