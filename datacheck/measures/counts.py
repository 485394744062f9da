"""Exactly how often each distinct id occurs."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic_core import core_schema

from datacheck.backends.base import Array, Backend
from datacheck.backends.counting import Bins, count_bins, count_repeats, merge_counts

_MOST_BINS = 1 << 16  # their counters stay in the cache
_PICKLED_AS_IT_IS = 4096


class Run:
    """Distinct ids with their counts, never empty and never changed.

    The ids are ascending int32 or int64, ascending uint64 that int64 cannot hold, or a pyarrow array of bytes
    in any order. So runs of different kinds have no id in common, whatever types the files store.
    """

    def __init__(self, ids: Array, counts: Array, total: int | None = None) -> None:
        self.total = int(counts.sum(dtype=np.int64)) if total is None else total
        self.ids, self.counts = ids, counts.astype(_count_type(self.total), copy=False)
        self.kind: str = ids.dtype.kind if isinstance(ids, np.ndarray) else "text"

    def __len__(self) -> int:
        return len(self.counts)

    def __add__(self, other: Run) -> Run:
        total = self.total + other.total
        if self.kind != "text":
            ids, counts = np.promote_types(self.ids.dtype, other.ids.dtype), _count_type(total)
            sides = ((np.asarray(run.ids, ids), np.asarray(run.counts, counts)) for run in (self, other))
            return Run(*merge_counts(*sides), total)
        encoded = pa.concat_arrays([self.ids, other.ids]).dictionary_encode()
        places, sums = encoded.indices.to_numpy(), np.zeros(len(encoded.dictionary), _count_type(total))
        sums[places[: len(self)]] = self.counts
        sums[places[len(self) :]] += other.counts
        return Run(encoded.dictionary, sums, total)

    def count_of(self, ids: Iterable[int | str]) -> int:
        if self.kind == "text":
            wanted = pa.array([str(id).encode() for id in ids], self.ids.type)
            return int(self.counts[np.asarray(pc.is_in(self.ids, wanted))].sum())
        held = [id for id in set(ids) if isinstance(id, int) and int(self.ids[0]) <= id <= int(self.ids[-1])]
        places = np.searchsorted(self.ids, wanted := np.array(held, self.ids.dtype))
        return int(self.counts[places[self.ids[places] == wanted]].sum())

    def most_frequent(self, number: int) -> list[tuple[int | bytes, int]]:
        """Among equally frequent ids, the lowest."""
        least = np.sort(self.counts[: 64 * number])[-number:][0] if len(self) > number else 0
        places = np.flatnonzero(self.counts >= least)
        table = pa.table({"id": self.ids.take(places), "count": self.counts[places]})
        top = table.take(pc.select_k_unstable(table, number, [("count", "descending"), ("id", "ascending")]))
        return list(zip(top["id"].to_pylist(), top["count"].to_pylist(), strict=True))

    def packed(self) -> bytes:
        """As a Parquet file, in which ascending ids take a few bits each."""
        encodings = {"id": "DELTA_LENGTH_BYTE_ARRAY" if self.kind == "text" else "DELTA_BINARY_PACKED"}
        table, sink = pa.table({"id": self.ids, "count": self.counts}), pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            use_dictionary=["count"],
            column_encoding=encodings,
            compression="zstd",
            store_schema=False,
            write_statistics=False,
            write_page_checksum=True,
        )
        return bytes(sink.getvalue())

    @staticmethod
    def unpacked(packed: bytes) -> Run:
        try:
            file = pq.ParquetFile(pa.BufferReader(packed), page_checksum_verification=True)
            ids, counts = file.read(use_threads=False).columns
        except OSError as error:
            raise ValueError(f"the saved counts are damaged: {error}") from error
        is_text = pa.types.is_binary(ids.type)
        return Run(
            ids.cast(pa.large_binary()).combine_chunks() if is_text else ids.to_numpy(), counts.to_numpy()
        )

    def __reduce__(self) -> tuple[Callable[..., Run], tuple[Any, ...]]:
        if len(self) <= _PICKLED_AS_IT_IS:
            return Run, (self.ids, self.counts)
        return Run.unpacked, (self.packed(),)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            lambda text: cls.unpacked(base64.b64decode(text)),
            core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda run: base64.b64encode(run.packed()).decode()
            ),
        )


def _count_type(total: int) -> type[np.int32 | np.int64]:
    return np.int32 if total < 2**31 else np.int64


@dataclass(frozen=True)
class Counts:
    """Runs that may share ids. Only runs of like size are merged, so an id is moved O(log n) times.

    Once there are known to be more than `limit` distinct ids, that is all that is kept.
    """

    runs: tuple[Run, ...] = ()
    limit: int | None = None
    exceeded: bool = False

    @classmethod
    def of(cls, runs: Iterable[Run], limit: int | None = None) -> Counts:
        kept = tuple(runs)
        if limit is not None and any(len(run) > limit for run in kept):
            return cls((), limit, exceeded=True)
        return cls(kept, limit)

    def __add__(self, other: Counts) -> Counts:
        limit = min((each.limit for each in (self, other) if each.limit is not None), default=None)
        if self.exceeded or other.exceeded:
            return Counts((), limit, exceeded=True)
        return Counts.of(_merged(self.runs + other.runs, lambda small, large: 2 * small > large), limit)

    def distinct(self) -> list[Run] | None:
        """Runs that share no id, or None if there are more than `limit`."""
        runs = _merged(self.runs, lambda small, large: True)
        return (
            None if self.exceeded or (self.limit is not None and sum(map(len, runs)) > self.limit) else runs
        )


def _merged(runs: Iterable[Run], is_due: Callable[[int, int], bool]) -> list[Run]:
    merged: list[Run] = []
    for run in sorted(runs, key=lambda run: (run.kind, len(run))):
        if merged and merged[-1].kind == run.kind and is_due(len(merged[-1]), len(run)):
            merged[-1] += run
        else:
            merged.append(run)
    return merged


def count_ids(values: Array, backend: Backend) -> list[Run]:
    """Runs that share no id, from integers or a pyarrow array of strings, without nulls."""
    if not len(values):
        return []
    if not isinstance(values, np.ndarray):
        ids, counts = pc.value_counts(values).flatten()
        return [Run(ids.cast(pa.large_binary()), counts.to_numpy())]
    low, high = int(values.min()), int(values.max())
    if high < 2**63:
        return [_count_integers(values, low, high, np.int64, backend)]
    is_large = values >= 2**63
    large = _count_integers(values[is_large], max(low, 2**63), high, np.uint64, backend)
    return [*count_ids(values[~is_large], backend), large]


def _count_integers(values: Array, low: int, high: int, dtype: type, backend: Backend) -> Run:
    """Ids are mostly numbered by frequency, so the lowest are counted in place and only the rest sorted."""
    first = 0 if low < 0 <= high else low
    size = min(high - first + 1, max(256, len(values) // 2), _MOST_BINS)
    bins, rest = count_bins(values, Bins(0, first, size), backend)
    filled = np.flatnonzero(bins != 0)
    ids, counts = filled.view(dtype) + dtype(first), bins[filled]
    pieces = [(ids, counts)]
    if len(rest):
        rest, repeats = count_repeats(rest.astype(dtype, copy=False), low, high)
        below = np.searchsorted(rest, 0) if low < first else 0
        pieces = [(rest[:below], repeats[:below]), *pieces, (rest[below:], repeats[below:])]
    types = np.int32 if max(-low, high) < 2**31 else dtype, _count_type(len(values))
    ids, counts = (
        np.concatenate(arrays, dtype=type)
        for arrays, type in zip(zip(*pieces, strict=True), types, strict=True)
    )
    return Run(ids, counts, len(values))
