"""The rows that may break some rules, found where the columns lie. No value comes to the host for this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.column import NO_ITEMS, Columns, Indices
from datacheck.gpu.backend import GpuBackend
from datacheck.gpu.batch import DeviceBatch
from datacheck.gpu.checks import KernelPlan, has_kernel
from datacheck.gpu.device import Device
from datacheck.gpu.job import KernelJob, job_layout
from datacheck.gpu.probe_job import run_probes
from datacheck.gpu.probes import Probe, ProbePlan, Seeks, compares_by_bits, probes_of
from datacheck.rules import Rule, Within
from datacheck.rules.sql.vectors import DAY_SECONDS, UNIT_DIGITS
from datacheck.rules.times import InPeriod


def read_on_device(rule: Rule) -> Mapping[str, bool] | None:
    """The columns that the kernels read for it, and whether they read the values. None if none runs it."""
    if has_kernel(rule := _on_numbers(rule)):
        return KernelPlan([rule]).columns
    return ProbePlan(probes).columns if (probes := probes_of(rule)) else None


def _on_numbers(rule: Rule) -> Rule:
    """Bounds on stored times are bounds on their ticks."""
    if not (type(rule) is InPeriod and pa.types.is_temporal(rule.type) and compares_by_bits(rule.type)):
        return rule
    tick = DAY_SECONDS * 10**9 if pa.types.is_date(rule.type) else 10 ** (9 - UNIT_DIGITS[rule.type.unit])
    low = -(2**63) if rule.first is None else -(-rule.first // tick)  # rounded up
    high = 2**63 if rule.last is None else rule.last // tick
    return Within(rule.column, rule.reason, rule.severity, rule.depth, low, high)


class SuspectFinder:
    """For rules that `read_on_device` knows, and any batch with their columns on the GPU `index`.

    It works on that device's current stream.
    """

    def __init__(self, backend: GpuBackend, index: int, rules: Sequence[Rule]) -> None:
        self._backend, self._index = backend, index
        self._checks = KernelPlan(list(filter(has_kernel, map(_on_numbers, rules))))
        probes: list[Probe] = []
        self._probed: list[tuple[str, range]] = []  # each rule's column, and the places of its probes
        for rule in rules:
            if own := probes_of(rule):
                self._probed.append((rule.column, range(len(probes), len(probes) + len(own))))
                probes += own
        self._probes = ProbePlan(probes)

    def finds_nothing(self, columns: Columns) -> bool:
        """Only a count for each rule comes to the host."""
        device = self._backend.device(self._index)
        with device.current():
            stream = self._backend.cupy.cuda.get_current_stream()
            if self._broken(device, stream, columns, with_rows=False):
                return False
            if not self._probed:
                return True
            counts, _ = run_probes(device, stream, self._probes, columns, lambda counts: ())
        return not any(self._is_suspect(places, counts) for _, places in self._probed)

    def rows(self, columns: Columns) -> tuple[dict[str, Indices], Indices]:
        """Each column's suspect rows, and the sound rows that the judge must see beside any of those.

        A rule that has suspects brings a bit for each row to the host.
        """
        found: dict[str, list[Indices]] = defaultdict(list)
        device, witnesses = self._backend.device(self._index), NO_ITEMS
        with device.current():
            stream = self._backend.cupy.cuda.get_current_stream()
            for rule, rows in self._broken(device, stream, columns, with_rows=True):
                found[rule.column].append(rows)
            if self._probed:
                counts, of_probes = run_probes(device, stream, self._probes, columns, self._wanted)
        for name, places in self._probed:
            if self._is_suspect(places, counts):
                found[name].append(self._suspects(places, of_probes, columns[name].rows))
            elif self._seeks_targets(
                places
            ):  # Without a row that has one, the batch would seem to have none.
                witnesses = np.union1d(witnesses, of_probes[places.start][:1])
        return {name: np.unique(np.concatenate(rows)) for name, rows in found.items()}, witnesses

    def _broken(
        self, device: Device, stream: Any, columns: Columns, with_rows: bool
    ) -> list[tuple[Rule, Indices]]:
        batch = DeviceBatch(self._checks.columns, columns, job_layout())
        checks = self._checks.checks(batch.shape, device.index, device.address_of)
        if not checks.rules:
            return []
        job = KernelJob(batch.layout, checks, batch.counts, only="rows" if with_rows else "counts")
        with device.workspace(batch.layout, job.mirrored, stream) as work:
            batch.stage(work)
            job.send(work, batch.words, stream)
            job.launch(device, work)
            job.fetch_counts(work, stream)
            stream.synchronize()
            broken = job.counts(work).nonzero()[0].tolist()
            rows = job.rows(work, broken, stream) if with_rows and broken else [NO_ITEMS] * len(broken)
        return [(checks.rules[check], own) for check, own in zip(broken, rows, strict=True)]

    def _seeks_targets(self, places: range) -> bool:
        return self._probes.probes[places.start].seeks is Seeks.HAS_TARGET

    def _is_suspect(self, places: range, counts: Sequence[int]) -> bool:
        """A rule with a probe for each side of padding is broken only if both find rows."""
        if self._seeks_targets(places):
            return not counts[places.start]
        return all(counts[places.start : places.stop])

    def _wanted(self, counts: Sequence[int]) -> Iterator[int]:
        for _, places in self._probed:
            if self._seeks_targets(places) or self._is_suspect(places, counts):
                yield from places

    def _suspects(self, places: range, of_probes: Sequence[Indices], rows: int) -> Indices:
        if self._seeks_targets(places):
            return np.arange(rows)
        # The judge takes the side of most rows for the usual one, so enough of those must come too.
        found = of_probes[places.start : places.stop]
        enough = min(map(len, found)) + 1
        return np.concatenate([own[:enough] for own in found])
