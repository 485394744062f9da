"""Exactly how often each distinct id occurs, in a form that is cheap to add to."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.arrays import to_numpy
from datacheck.columns.column import Array, Indices
from datacheck.columns.counting import Bins, count_repeats
from datacheck.measures.runs import Run
from datacheck.records import record
from datacheck.rules.backend import Backend

_MOST_BINS = 1 << 16  # their counters stay in the cache
# Sorting the ids of several batches at once is much faster than merging them, but they take memory meanwhile.
_MOST_BATCHES, _MOST_UNSORTED = 8, 1 << 19
_TEXTS_AT_ONCE = 4


@record
class Backlog:
    """Ids are mostly numbered by frequency, so the lowest are counted in place and only the rest sorted."""

    lowest: Indices  # the counts of the ids from 0
    rest: tuple[Array, ...]  # int32 or int64, in no order

    def __add__(self, other: Backlog) -> Backlog:
        fewer, more = sorted([self.lowest, other.lowest], key=len)
        lowest = more.copy()
        lowest[: len(fewer)] += fewer
        return Backlog(lowest, self.rest + other.rest)

    @property
    def is_full(self) -> bool:
        return len(self.rest) >= _MOST_BATCHES or sum(map(len, self.rest)) > _MOST_UNSORTED

    def runs(self) -> list[Run]:
        ids = np.flatnonzero(self.lowest != 0)
        runs = [Run(ids.astype(np.int32), self.lowest[ids])] if len(ids) else []
        return [*runs, _sorted_run(np.concatenate(self.rest))] if self.rest else runs


def _sorted_run(ids: Array) -> Run:
    total = len(ids)
    return Run(*count_repeats(ids), total)


class Counts:
    """Runs that may share ids. Only runs of like size are merged, so an id is moved O(log n) times.

    Once there are known to be more than `limit` distinct ids, that is all that is kept.
    """

    def __init__(
        self,
        runs: Iterable[Run] = (),
        limit: int | None = None,
        exceeded: bool = False,
        backlog: Backlog | None = None,
    ) -> None:
        if backlog and backlog.is_full:
            runs, backlog = [*runs, *backlog.runs()], None
        runs = _merged(runs, fully=False)
        self.limit = limit
        self.exceeded = exceeded or (limit is not None and any(len(run) > limit for run in runs))
        self.runs, self._backlog = ([], None) if self.exceeded else (runs, backlog)

    def __add__(self, other: Counts) -> Counts:
        limit = min((each.limit for each in (self, other) if each.limit is not None), default=None)
        if self.exceeded or other.exceeded:
            return Counts((), limit, exceeded=True)
        ours, theirs = self._backlog, other._backlog
        return Counts(
            self.runs + other.runs, limit, False, ours + theirs if ours and theirs else ours or theirs
        )

    def distinct(self) -> list[Run] | None:
        """Runs that share no id, or None if there are more than `limit`."""
        runs = _merged(self._all_runs(), fully=True)
        is_over = self.exceeded or (self.limit is not None and sum(map(len, runs)) > self.limit)
        return None if is_over else runs

    def extremes(self) -> list[int | bytes]:
        """Ids among which are the lowest and the highest, found without sorting. Of strings, any two."""
        found: list[int | bytes] = []
        for run in self.runs:
            found += run.ids[:2].to_pylist() if run.kind == "text" else run.ids[[0, -1]].tolist()
        if backlog := self._backlog:
            for ids in np.flatnonzero(backlog.lowest != 0), *backlog.rest:
                found += [int(ids.min()), int(ids.max())] if len(ids) else []
        return found

    def _all_runs(self) -> list[Run]:
        return [*self.runs, *self._backlog.runs()] if self._backlog else self.runs

    def __reduce__(self) -> tuple[type[Counts], tuple[Any, ...]]:
        return Counts, (self._all_runs(), self.limit, self.exceeded)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from pydantic_core import core_schema

        def load(saved: tuple[list[str], int | None, bool]) -> Counts:
            return cls([Run.unpacked(base64.b64decode(run)) for run in saved[0]], *saved[1:])

        def dump(counts: Counts) -> tuple[list[str], int | None, bool]:
            runs = [base64.b64encode(run.packed()).decode() for run in counts._all_runs()]
            return runs, counts.limit, counts.exceeded

        runs = core_schema.list_schema(core_schema.str_schema())
        limit = core_schema.nullable_schema(core_schema.int_schema())
        return core_schema.no_info_after_validator_function(
            load,
            core_schema.tuple_schema([runs, limit, core_schema.bool_schema()]),
            serialization=core_schema.plain_serializer_function_ser_schema(dump),
        )


def _merged(runs: Iterable[Run], *, fully: bool) -> list[Run]:
    merged: list[Run] = []
    texts: list[Run] = []
    for run in sorted(runs, key=lambda run: (run.kind, len(run))):
        if run.kind == "text":
            texts.append(run)
        elif merged and merged[-1].kind == run.kind and (fully or 2 * len(merged[-1]) > len(run)):
            merged[-1] += run
        else:
            merged.append(run)
    # Strings are hashed anew in every merge, so they wait until several can be merged at once.
    sizes = enumerate(zip(texts, accumulate(map(len, texts)), strict=True), 1)
    due = max((at for at, (run, size) in sizes if fully or size > _TEXTS_AT_ONCE * len(run)), default=0)
    return merged + ([Run.of_texts(texts[:due]), *texts[due:]] if due > 1 else texts)


def count_ids(values: Array, backend: Backend, limit: int | None = None, below: int | None = None) -> Counts:
    """From integers or a pyarrow array of strings, without nulls.

    `below` is a bound that most ids are expected to keep. It saves a pass, and does not change the result.
    """
    if not len(values):
        return Counts((), limit)
    if not isinstance(values, np.ndarray):
        ids, counts = pc.value_counts(values).flatten()
        return Counts([Run(ids.cast(pa.large_binary()), to_numpy(counts))], limit)
    below = int(values.max()) + 1 if below is None else below
    size = min(max(below, 1), max(256, len(values) // 4), _MOST_BINS)
    lowest, rest = backend.count_bins(values, Bins(0, 0, size))
    runs = []
    if rest.dtype == np.uint64 and (is_large := rest >= 2**63).any():
        runs, rest = [_sorted_run(rest[is_large])], rest[~is_large]
    if not len(rest):
        return Counts(runs, limit, backlog=Backlog(lowest, ()))
    rest = rest.astype(np.int32 if max(int(rest.max()), -int(rest.min())) < 2**31 else np.int64)
    return Counts(runs, limit, backlog=Backlog(lowest, (rest,)))
