"""The processors that rules run on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol

from datacheck.columns.column import Array, Columns, Indices
from datacheck.columns.counting import Bins, count_bins
from datacheck.columns.lists import first_in_rows
from datacheck.errors import UsageError
from datacheck.rules.base import Marks, Rule


class Backend(Protocol):
    """Safe to call from several threads at once."""

    name: str

    def locate(self, rules: Sequence[Rule], columns: Columns) -> list[Marks]:
        """The marks of each broken rule, in the rules' order. Those that it does not know run on the CPU."""
        ...

    def count_bins(self, values: Array, bins: Bins, counts: Indices) -> Array:
        """As `columns.counting.count_bins`."""
        ...


class CpuBackend:
    name = "cpu"

    def locate(self, rules: Sequence[Rule], columns: Columns) -> list[Marks]:
        found = []
        for rule in rules:
            if len(items := rule.offenders(columns)):
                firsts = (
                    first_in_rows(columns[rule.column], items, rule.depth) if rule.depth else (items, items)
                )
                found.append(Marks(rule, *firsts, len(items)))
        return found

    def count_bins(self, values: Array, bins: Bins, counts: Indices) -> Array:
        return count_bins(values, bins, counts)


DeviceChoice = Literal["auto", "cpu", "gpu"]


def check_device(device: DeviceChoice) -> None:
    if device not in ("auto", "cpu", "gpu"):
        raise UsageError(f"The device is auto, cpu or gpu, not {device!r}.")
