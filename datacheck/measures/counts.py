"""Exactly how often each distinct id occurs, in a form that is cheap to add to."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.column import NO_ITEMS, Array, Indices
from datacheck.columns.counting import Bins, count_repeats
from datacheck.columns.text_counts import TextCounter, text_counter
from datacheck.measures.runs import Run
from datacheck.records import record
from datacheck.rules.backend import Backend

_MOST_BINS = 1 << 18  # their counters stay in the cache
# Sorting the ids of several batches at once is much faster than merging them, but they take memory meanwhile.
# They wait while they take less than twice their batch, or than twice the counts that there already are.
_ROOM, _MOST_PIECES = 2, 128
_TEXTS_AT_ONCE = 4


@record
class Backlog:
    """Ids are mostly numbered by frequency, so the lowest are counted in place and only the rest sorted."""

    lowest: Indices  # the counts of the ids from 0
    rest: tuple[Array, ...]  # int32 or int64, in no order
    batch_bytes: int  # of the largest batch that `rest` came from

    def __add__(self, other: Backlog) -> Backlog:
        fewer, more = sorted([self.lowest, other.lowest], key=len)
        lowest = more
        if len(fewer):
            lowest = more.copy()
            lowest[: len(fewer)] += fewer
        return Backlog(lowest, self.rest + other.rest, max(self.batch_bytes, other.batch_bytes))

    def is_full(self, counted: Iterable[Run]) -> bool:
        held = sum(run.ids.nbytes + run.counts.nbytes for run in counted)
        is_large = sum(ids.nbytes for ids in self.rest) > _ROOM * max(self.batch_bytes, held)
        return is_large or len(self.rest) >= _MOST_PIECES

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
        runs: Sequence[Run] = (),
        limit: int | None = None,
        exceeded: bool = False,
        backlog: Backlog | None = None,
    ) -> None:
        if backlog and backlog.is_full(runs):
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


class IdMeter:
    """Counts integers, or pyarrow arrays of strings, batch after batch. They have no nulls.

    `below` is a bound that most ids are expected to keep. It saves a pass, and does not change the result.
    """

    def __init__(self, backend: Backend, limit: int | None = None, below: int | None = None) -> None:
        self._backend, self._limit, self._below = backend, limit, below
        self._counted = Counts((), limit)
        self._bins: Bins | None = None
        self._lowest = NO_ITEMS
        self._texts: TextCounter | None = None

    def add(self, values: Array) -> None:
        if not len(values) or self._counted.exceeded:
            return
        if not isinstance(values, np.ndarray):
            self._add_texts(values)
            return
        if self._bins is None:
            below = int(values.max()) + 1 if self._below is None else self._below
            self._bins = Bins(0, 0, min(max(below, 1), max(256, len(values) // 4), _MOST_BINS))
            self._lowest = np.zeros(self._bins.size, np.int64)
        if len(rest := self._backend.count_bins(values, self._bins, self._lowest)):
            self._counted += _unsorted(rest, values.nbytes)

    def _add_texts(self, texts: pa.Array) -> None:
        if self._texts is None:
            self._texts = text_counter()
        self._texts.add(texts)
        if self._limit is not None and len(self._texts) > self._limit:
            self._counted, self._texts = Counts((), self._limit, exceeded=True), None

    def counts(self) -> Counts:
        """It may not be added to afterwards."""
        if self._texts is not None:
            self._counted += Counts([Run(*self._texts.counted())])
        if self._bins is None:
            return self._counted
        return self._counted + Counts(backlog=Backlog(self._lowest, (), 0))


def _unsorted(ids: Array, batch_bytes: int) -> Counts:
    runs = []
    if ids.dtype == np.uint64 and (is_large := ids >= 2**63).any():
        runs, ids = [_sorted_run(ids[is_large])], ids[~is_large]
        if not len(ids):
            return Counts(runs)
    # Seen as unsigned, a negative id is huge, so one pass checks both ends.
    is_small = ids.view(f"u{ids.itemsize}").max() < 2**31 or ids.dtype == np.int32
    ids = ids.astype(np.int32 if is_small else np.int64)
    return Counts(runs, backlog=Backlog(NO_ITEMS, (ids,), batch_bytes))


def count_ids(values: Array, backend: Backend, limit: int | None = None, below: int | None = None) -> Counts:
    """Of one batch, as `IdMeter` takes it."""
    meter = IdMeter(backend, limit, below)
    meter.add(values)
    return meter.counts()
