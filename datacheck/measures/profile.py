"""`--profile`: what each declared column holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import to_numpy
from datacheck.columns.column import Array, Column
from datacheck.columns.shape import Shape, is_text
from datacheck.measures.counts import Counts, count_ids
from datacheck.measures.magnitudes import Magnitudes, magnitudes_of
from datacheck.measures.runs import Run
from datacheck.measures.spread import Spread, spread_of, spread_of_run
from datacheck.measures.values import as_ids, present_values
from datacheck.records import record
from datacheck.rules.backend import Backend
from datacheck.schema.declaration import Declaration

# For a column that is not declared to hold ids: one of timestamps would grow with the data set.
MOST_DISTINCT_VALUES = 1_000_000
_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@record
class Profile:
    values: int
    nulls: int  # values and lists
    lengths: Spread | None = None  # of the outermost lists
    numbers: Spread | None = None
    ids: Counts | None = None
    integer_ids: Counts | None = None  # apart from the two above, as the counts also give their spread
    magnitudes: Magnitudes | None = None  # of numbers that are not ids
    times: Spread | None = None  # of timestamps, in seconds
    kind: Literal["profile"] = "profile"

    def __add__(self, other: Any) -> Profile:
        return Profile(
            self.values + other.values,
            self.nulls + other.nulls,
            _sum(self.lengths, other.lengths),
            _sum(self.numbers, other.numbers),
            _sum(self.ids, other.ids),
            _sum(self.integer_ids, other.integer_ids),
            _sum(self.magnitudes, other.magnitudes),
            _sum(self.times, other.times),
        )

    def all_values(self) -> tuple[Spread | None, list[Run] | None]:
        """The spread of the numbers, and the distinct ids if they were counted."""
        numbers, ids = self.numbers, self.ids
        if self.integer_ids:
            runs = self.integer_ids.distinct() or []
            numbers, ids = reduce(_sum, map(spread_of_run, runs), numbers), _sum(ids, Counts(runs))
        return numbers, ids.distinct() if ids else None


def _sum(ours: Any, theirs: Any) -> Any:
    return theirs if ours is None else ours if theirs is None else ours + theirs


def profile_key(column: str) -> str:
    return f"profile:{column}"


@record
class Profiler:
    column: str
    is_text: bool
    holds_ids: bool
    ids_below: int | None  # as its vocabulary says

    @property
    def key(self) -> str:
        return profile_key(self.column)

    def take(self, column: Column, backend: Backend) -> Profile:
        nulls = sum(len(valid) - int(np.count_nonzero(valid)) for valid in column.valid if valid is not None)
        lengths = None
        if column.depth:
            sizes, valid = np.diff(column.offsets[0]), column.valid[0]
            lengths = spread_of(sizes if valid is None else sizes[valid], backend)
        profile = partial(Profile, len(column.values), nulls, lengths)
        limit = None if self.holds_ids else MOST_DISTINCT_VALUES
        if not isinstance(column.values, np.ndarray):
            if pa.types.is_timestamp(column.values.type):
                return profile(times=spread_of(_seconds(present_values(column)), backend))
            return profile(ids=count_ids(present_values(column), backend, limit) if self.is_text else None)
        values = present_values(column)
        is_float = values.dtype.kind == "f"
        if self.holds_ids and not is_float:
            return profile(integer_ids=count_ids(values, backend, below=self.ids_below))
        ids = count_ids(as_ids(values), backend, limit) if self.holds_ids or not is_float else None
        numbers = spread_of(values, backend)
        if self.holds_ids or not numbers:
            return profile(numbers, ids)
        finite = values if sum(numbers.counts) == len(values) else values[np.isfinite(values)]
        return profile(numbers, ids, magnitudes=magnitudes_of(finite, backend))


def _seconds(timestamps: Array) -> Array:
    return to_numpy(timestamps.view(pa.int64())) // _IN_A_SECOND[timestamps.type.unit]


def profilers(declarations: Sequence[Declaration], shapes: Mapping[str, Shape]) -> Iterator[Profiler]:
    keys = {name for each in declarations for table in each.capacities for name in table.columns}
    for name, shape in shapes.items():
        vocabulary = next(filter(None, (each.vocabulary_of(name) for each in declarations)), None)
        holds_ids = bool(vocabulary) or name in keys or any(each.categories_of(name) for each in declarations)
        below = vocabulary.ids.stop if vocabulary and vocabulary.ids else None
        yield Profiler(name, is_text(shape.type), holds_ids, below)
