"""A measure sums up values over the whole data set, where a rule judges one row."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from datacheck.columns.column import Column
from datacheck.rules.backend import Backend

if TYPE_CHECKING:
    from datacheck.measures import Summary


class Measure(Protocol):
    @property
    def key(self) -> str:
        """Summaries of one key are added up, across batches, files and machines, in any order."""

    @property
    def column(self) -> str: ...

    def take(self, column: Column, backend: Backend) -> Summary: ...


class Meter(Protocol):
    """Sums up one measure over the batches of one group of rows, on one thread."""

    def add(self, column: Column) -> None: ...

    def summary(self) -> Summary:
        """Once, after at least one batch."""


class MeteredMeasure(ABC):
    """Its summaries cost too much to be made and added for every batch. A column has at most one."""

    column: str

    @property
    @abstractmethod
    def key(self) -> str: ...

    @abstractmethod
    def meter(self, backend: Backend) -> Meter: ...

    def take(self, column: Column, backend: Backend) -> Summary:
        meter = self.meter(backend)
        meter.add(column)
        return meter.summary()


Summaries = Mapping[str, "Summary"]
