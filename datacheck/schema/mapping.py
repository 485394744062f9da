"""The id of each raw value. Raw values are kept as text, so 7 in the data is the "7" of a JSON key."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns import list_loops
from datacheck.columns.arrays import from_numpy, to_numpy
from datacheck.columns.column import Array, Indices
from datacheck.columns.shape import is_text
from datacheck.lazy import cached_property
from datacheck.schema.members import hash_strings

ABSENT = -1  # the place of what a mapping lacks
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,17})$"
_MOST_SLOTS_AN_ID = 8  # Sparser ids are searched, and not looked up in a table.


def as_text(values: Any) -> pa.Array:
    """Raw values of any type, as bytes. A whole float is its integer, and NaN is null."""
    array = from_numpy(values) if isinstance(values, np.ndarray) else values
    if is_text(array.type):
        return array.cast(pa.large_binary())
    if not pa.types.is_floating(array.type):
        return array.cast(pa.large_string()).cast(pa.large_binary())
    numbers, is_null = to_numpy(array), to_numpy(array.is_null(nan_is_null=True))
    numbers = numbers.astype(np.result_type(numbers.dtype, np.float32))
    with np.errstate(invalid="ignore"):
        is_whole = (np.trunc(numbers) == numbers) & (np.abs(numbers) < 2.0**63)
        integers = as_text(from_numpy(numbers.astype(np.int64), is_null))
    others = from_numpy(numbers, is_null).cast(pa.large_string()).cast(pa.large_binary())
    return pc.if_else(from_numpy(is_whole), integers, others)


def digest_of(*arrays: pa.Array) -> str:
    """Of numbers or texts, in their order."""
    digest = hashlib.sha256()
    for array in filter(len, arrays):
        if is_text(array.type):
            _, offsets, content = (texts := array.cast(pa.large_binary())).buffers()
            bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
            digest.update(np.diff(bounds).data)
            digest.update(memoryview(content or b"")[bounds[0] : bounds[-1]])
        else:
            digest.update(to_numpy(array).data)
    return digest.hexdigest()[:16]


class IdMapping:
    """Pairs of a raw value and its id, in the order of the ids. Several values may share an id."""

    def __init__(self, raw: pa.Array, ids: Indices) -> None:
        """`raw` is from `as_text`, and has no null."""
        if (ids[1:] <= ids[:-1]).any():
            pairs = pa.Table.from_arrays([from_numpy(ids), raw], ["id", "raw"])
            order = pc.sort_indices(pairs, [("id", "ascending"), ("raw", "ascending")])
            raw, ids = raw.take(order), ids[to_numpy(order)]
        self.raw, self.ids = raw, ids
        self._fingerprints: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def fingerprint(self, pairs: int | None = None) -> str:
        """Of all pairs, or of so many with the lowest ids. Those are what it was before it grew."""
        count = len(self) if pairs is None else pairs
        if count not in self._fingerprints:
            self._fingerprints[count] = digest_of(from_numpy(self.ids[:count]), self.raw[:count])
        return self._fingerprints[count]

    def text_at(self, place: int) -> str:
        return str(self.raw[int(place)].as_py().decode(errors="backslashreplace"))

    def places_of_ids(self, ids: Indices) -> Indices:
        """For each id, a pair that has it if any does."""
        table = self._place_by_id
        places: Indices
        if table is None:
            places = np.minimum(np.searchsorted(self.ids, ids), len(self) - 1)
        else:
            places = table.take(ids - self.ids[0], mode="clip")
        return places

    def places_of(self, raw: pa.Array) -> Indices:
        """For each text from `as_text`, its pair or ABSENT."""
        if not len(self) or raw.null_count == len(raw):
            return np.full(len(raw), ABSENT)
        encoded = pc.dictionary_encode(raw, null_encoding="encode")
        distinct, (hashes, order) = encoded.dictionary, self._by_hash
        wanted = hash_strings(distinct)
        found = np.minimum(np.searchsorted(hashes, wanted), len(self) - 1)
        is_present = to_numpy(distinct.is_valid())
        is_same = to_numpy(pc.equal(distinct, self.raw.take(from_numpy(order[found])))) & is_present
        places = np.where(is_same, order[found], ABSENT)
        # A hash only nominates. Where two texts share one, the bytes decide.
        for index in np.flatnonzero((hashes[found] == wanted) & is_present & ~is_same):
            places[index] = pc.index(self.raw, distinct[int(index)]).as_py()
        return places.take(to_numpy(encoded.indices))

    def confirms(self, raw: Any, ids: Indices) -> Array:
        """True only for pairs that it holds, and for nearly all of those. It needs no hashing."""
        if not len(self):
            return np.zeros(len(ids), bool)
        are_integers = isinstance(raw, np.ndarray) and np.can_cast(raw.dtype, np.int64)
        if are_integers and (table := self._number_by_id) is not None:
            expected = table.take(ids - self.ids[0] + 1, mode="clip")
            return (expected == raw) & (expected != np.iinfo(table.dtype).min)
        if self._is_numbered_on:
            places = np.clip(ids, self.ids[0], self.ids[-1])
            has_id = places == ids
            places -= self.ids[0]
        else:
            places = self.places_of_ids(ids)
            has_id = self.ids.take(places) == ids
        if are_integers:
            numbers, is_number = self._numbers
            return has_id & (numbers.take(places) == raw) & is_number.take(places)
        texts = raw if isinstance(raw, pa.Array) and is_text(raw.type) else as_text(raw)
        if (is_same := list_loops.match_texts(texts, self.raw, places)) is not None:
            return has_id & is_same
        same = pc.equal(self.raw.take(from_numpy(places)), as_text(texts))
        return has_id & to_numpy(same) & to_numpy(same.is_valid())

    @cached_property
    def for_numbers(self) -> IdMapping:
        """For a column of numbers or booleans, which Python writes as "7.0" and "True"."""
        raw = self.raw
        for spelling, plain in (r"^(-?\d+)\.0$", r"\1"), ("^[Tt]rue$", "1"), ("^[Ff]alse$", "0"):
            raw = pc.replace_substring_regex(raw, spelling, plain)
        return self if raw.equals(self.raw) else IdMapping(raw, self.ids)

    @cached_property
    def _numbers(self) -> tuple[Indices, Array]:
        is_number = pc.match_substring_regex(self.raw, _PLAIN_INTEGER)
        numbers, flags = np.zeros(len(self), np.int64), to_numpy(is_number)
        numbers[flags] = to_numpy(self.raw.filter(is_number).cast(pa.large_string()).cast(pa.int64()))
        return numbers, flags

    @cached_property
    def _number_by_id(self) -> Array | None:
        """From the id before the first to that after the last. Its type's least value stands for none."""
        if (span := self._dense_span()) is None:
            return None
        numbers, is_number = self._numbers
        dtype = np.int32 if np.abs(numbers).max() < 2**31 else np.int64  # so that more of it is in the cache
        table = np.full(span + 2, np.iinfo(dtype).min, dtype)
        table[self.ids[is_number] - self.ids[0] + 1] = numbers[is_number]
        return table

    @cached_property
    def _is_numbered_on(self) -> bool:
        """Whether each id is one more than the one before."""
        return bool((np.diff(self.ids) == 1).all())

    def _dense_span(self) -> int | None:
        span = int(self.ids[-1]) - int(self.ids[0]) + 1
        return span if span <= _MOST_SLOTS_AN_ID * len(self) else None

    @cached_property
    def _by_hash(self) -> tuple[Array, Indices]:
        hashes = hash_strings(self.raw)
        order = np.argsort(hashes)
        return hashes[order], order

    @cached_property
    def _place_by_id(self) -> Indices | None:
        if (span := self._dense_span()) is None:
            return None
        table = np.zeros(span, np.int64)
        table[self.ids - self.ids[0]] = np.arange(len(self))
        return table
