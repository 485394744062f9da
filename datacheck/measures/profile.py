"""`--profile`: what each declared column holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import to_numpy
from datacheck.columns.column import Array, Column
from datacheck.columns.shape import Shape, is_text
from datacheck.measures.base import Meter, MeteredMeasure
from datacheck.measures.counts import Counts, IdMeter
from datacheck.measures.magnitudes import Magnitudes
from datacheck.measures.runs import Run
from datacheck.measures.spread import Spread, SpreadMeter, spread_of_run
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
    empty_lists: int | None = None  # unknown if an earlier release saved any part
    kind: Literal["profile"] = "profile"

    def __add__(self, other: Any) -> Profile:
        knows_empty_lists = self.empty_lists is not None and other.empty_lists is not None
        return Profile(
            self.values + other.values,
            self.nulls + other.nulls,
            _sum(self.lengths, other.lengths),
            _sum(self.numbers, other.numbers),
            _sum(self.ids, other.ids),
            _sum(self.integer_ids, other.integer_ids),
            _sum(self.magnitudes, other.magnitudes),
            _sum(self.times, other.times),
            self.empty_lists + other.empty_lists if knows_empty_lists else None,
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
class Profiler(MeteredMeasure):
    column: str
    is_text: bool
    holds_ids: bool
    ids_below: int | None  # as its vocabulary says

    @property
    def key(self) -> str:
        return profile_key(self.column)

    def meter(self, backend: Backend) -> Meter:
        return _ProfileMeter(self, backend)


class _ProfileMeter:
    def __init__(self, profiler: Profiler, backend: Backend) -> None:
        self._profiler, self._values, self._nulls, self._empty_lists = profiler, 0, 0, 0
        limit = None if profiler.holds_ids else MOST_DISTINCT_VALUES
        # Each is made when its field of the profile first applies.
        self._spreads: dict[str, SpreadMeter] = defaultdict(partial(SpreadMeter, backend))
        self._counts: dict[str, IdMeter] = defaultdict(partial(IdMeter, backend, limit, profiler.ids_below))

    def add(self, column: Column) -> None:
        self._values += len(column.values)
        for valid in column.valid:
            if valid is not None:
                self._nulls += len(valid) - int(np.count_nonzero(valid))
        if column.offsets:
            sizes, valid = column.lengths(), column.valid[0]
            sizes = sizes if valid is None else sizes[valid]
            self._spreads["lengths"].add(sizes)
            self._empty_lists += len(sizes) - int(np.count_nonzero(sizes))
        if isinstance(column.values, np.ndarray):
            self._add_numbers(present_values(column))
        elif pa.types.is_timestamp(column.values.type):
            self._spreads["times"].add(_seconds(present_values(column)))
        elif self._profiler.is_text:
            self._counts["ids"].add(present_values(column))

    def _add_numbers(self, values: Array) -> None:
        holds_ids, is_float = self._profiler.holds_ids, values.dtype.kind == "f"
        if holds_ids and not is_float:
            self._counts["integer_ids"].add(values)
            return
        if holds_ids or not is_float:
            self._counts["ids"].add(as_ids(values))
        self._spreads["numbers"].add(values)

    def summary(self) -> Profile:
        fields: dict[str, Any] = {name: meter.spread() for name, meter in self._spreads.items()}
        fields |= {name: meter.counts() for name, meter in self._counts.items()}
        if "numbers" in fields and not self._profiler.holds_ids:
            fields["magnitudes"] = self._spreads["numbers"].magnitudes()
        return Profile(self._values, self._nulls, empty_lists=self._empty_lists, **fields)


def _seconds(timestamps: Array) -> Array:
    return to_numpy(timestamps.view(pa.int64())) // _IN_A_SECOND[timestamps.type.unit]


def profilers(declarations: Sequence[Declaration], shapes: Mapping[str, Shape]) -> Iterator[Profiler]:
    keys = {name for each in declarations for table in each.capacities for name in table.columns}
    for name, shape in shapes.items():
        vocabulary = next(filter(None, (each.vocabulary_of(name) for each in declarations)), None)
        holds_ids = bool(vocabulary) or name in keys or any(each.categories_of(name) for each in declarations)
        below = vocabulary.ids.stop if vocabulary and vocabulary.ids else None
        yield Profiler(name, is_text(shape.type), holds_ids, below)
