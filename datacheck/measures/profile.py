"""`--profile`: what each declared column holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from datacheck.backends.arrow import Shape, is_text
from datacheck.backends.base import Backend, Column
from datacheck.measures.counts import Counts, count_ids
from datacheck.measures.spread import Spread, spread_of, spread_of_run
from datacheck.measures.values import as_ids, present_values
from datacheck.schema.declaration import Declaration

# For a column that is not declared to hold ids: one of timestamps would grow with the data set.
MOST_DISTINCT_VALUES = 1_000_000


@dataclass(frozen=True)
class Profile:
    values: int
    nulls: int  # values and lists
    numbers: Spread | None
    ids: Counts | None
    lengths: Spread | None  # of the outermost lists
    kind: Literal["profile"] = "profile"

    def __add__(self, other: Any) -> Profile:
        return Profile(
            self.values + other.values,
            self.nulls + other.nulls,
            _sum(self.numbers, other.numbers),
            _sum(self.ids, other.ids),
            _sum(self.lengths, other.lengths),
        )


def _sum(ours: Any, theirs: Any) -> Any:
    return theirs if ours is None else ours if theirs is None else ours + theirs


def profile_key(column: str) -> str:
    return f"profile:{column}"


@dataclass(frozen=True)
class Profiler:
    column: str
    is_text: bool
    holds_ids: bool

    @property
    def key(self) -> str:
        return profile_key(self.column)

    def take(self, column: Column, backend: Backend) -> Profile:
        nulls = sum(len(valid) - int(np.count_nonzero(valid)) for valid in column.valid if valid is not None)
        lengths = None
        if column.depth:
            sizes, valid = np.diff(column.offsets[0]), column.valid[0]
            lengths = spread_of(sizes if valid is None else sizes[valid], backend)
        return Profile(len(column.values), nulls, *self._values(column, backend), lengths)

    def _values(self, column: Column, backend: Backend) -> tuple[Spread | None, Counts | None]:
        limit = None if self.holds_ids else MOST_DISTINCT_VALUES
        if not isinstance(column.values, np.ndarray):
            return None, Counts.of(
                count_ids(present_values(column), backend), limit
            ) if self.is_text else None
        values = present_values(column)
        if values.dtype.kind == "f":
            ids = Counts.of(count_ids(as_ids(values), backend)) if self.holds_ids else None
            return spread_of(values, backend), ids
        runs, numbers = count_ids(values, backend), None
        for run in runs:
            numbers = _sum(numbers, spread_of_run(run))
        return numbers, Counts.of(runs, limit)


def profilers(declarations: Sequence[Declaration], shapes: Mapping[str, Shape]) -> Iterator[Profiler]:
    keys = {name for each in declarations for table in each.capacities for name in table.columns}
    for name, shape in shapes.items():
        has_ids = any(each.vocabulary_of(name) or each.categories_of(name) for each in declarations)
        yield Profiler(name, is_text(shape.type), has_ids or name in keys)
