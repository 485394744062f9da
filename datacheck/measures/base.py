"""A measure sums up values over the whole data set, where a rule judges one row."""

from __future__ import annotations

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


Summaries = Mapping[str, "Summary"]
