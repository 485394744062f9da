"""The four steps that the package's own description names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import from_numpy, to_numpy
from datacheck.columns.column import Array, Column, Indices
from datacheck.columns.row_sets import pack_rows
from datacheck.columns.shape import Shape
from datacheck.inputs.part import Batch, Part
from datacheck.keys.encoding import bytes_of, hashes_of, whole_keys
from datacheck.keys.spill import Spill, spilling
from datacheck.records import record
from datacheck.storage import Location
from datacheck.threads import Threads

BUCKETS = 1 << 10
_PREFIX_BITS = 28  # of a hash, by which `Nominations` knows it
_BUCKET_STARTS = np.arange(BUCKETS, dtype=np.uint64) * np.uint64(2**64 // BUCKETS)
_NOMINEES = pa.schema({"key": pa.large_binary(), "row": pa.int64()})


@record
class KeyColumns:
    """The columns of a key in one part."""

    part: Part
    shapes: Sequence[Shape]
    threads: Threads

    def each_group(self, work: Callable[[Iterator[tuple[Batch, list[Column]]]], None]) -> None:
        def batches(group: int) -> Iterator[tuple[Batch, list[Column]]]:
            with self.part.fetching(group, self.shapes) as part:
                for batch in part.batches(group, self.shapes):
                    self.threads.check()
                    yield batch, [batch.columns[shape.name] for shape in self.shapes]

        for _ in self.threads.in_order(lambda group: work(batches(group)), self.part.filled_groups):
            pass


class Spilled(NamedTuple):
    part: int  # its place in the order of the rows
    data: int  # that of its DATA
    spill: Spill


def spill_hashes(reading: KeyColumns, target: Location, copies: int, piece_bytes: int) -> tuple[Spill, float]:
    """Also the average bytes of a key. More `copies` of one hash in a piece would tell nothing new."""
    key_bytes = [0.0]

    def write(held: list[Array]) -> None:
        hashes = np.concatenate(held)
        held.clear()
        hashes.sort()
        if (is_spare := hashes[copies:] == hashes[:-copies]).any():
            hashes = np.delete(hashes, np.flatnonzero(is_spare) + copies)
        bounds = np.append(np.searchsorted(hashes, _BUCKET_STARTS), len(hashes))
        writer.add(0, hashes.view(np.uint8).data, bounds * hashes.itemsize)

    def hash_group(batches: Iterator[tuple[Batch, list[Column]]]) -> None:
        held: list[Array] = []
        for batch, columns in batches:
            hashes, is_whole = hashes_of(columns), whole_keys(columns)
            held.append(hashes if is_whole is None else hashes[is_whole])
            key_bytes[0] = max(key_bytes[0], sum(map(_bytes_in, columns)) / batch.size)
            if sum(each.nbytes for each in held) >= piece_bytes:
                write(held)
        if held:
            write(held)

    with spilling(target, BUCKETS) as writer:
        reading.each_group(hash_group)
    return writer.spill, key_bytes[0]


def _bytes_in(column: Column) -> int:
    values = column.values
    return int(9 * len(values) + (0 if isinstance(values, np.ndarray) else values.nbytes))


def repeated_hashes(spills: Sequence[Spilled], buckets: range, across_data: bool) -> tuple[Array, int]:
    """The prefixes of the hashes that repeat in these buckets, and how many repeats there are."""
    pieces = []
    for _, of_data in groupby(spills, lambda each: each.data if across_data else 0):
        stored = [piece for each in of_data for piece in each.spill.read(buckets)]
        hashes = np.concatenate([np.empty(0, np.uint8), *stored]).view(np.uint64)
        del stored
        hashes.sort()
        pieces.append(_distinct(hashes) if across_data else hashes)
    hashes = pieces[0] if len(pieces) == 1 else np.sort(np.concatenate(pieces))
    repeats = hashes[1:][hashes[1:] == hashes[:-1]]
    return _distinct(_prefixes(repeats)).astype(np.uint32), len(repeats)


def _distinct(ascending: Array) -> Array:
    return ascending[np.append(True, ascending[1:] != ascending[:-1])[: len(ascending)]]


def _prefixes(hashes: Array) -> Array:
    return (hashes >> np.uint64(64 - _PREFIX_BITS)).view(np.int64)


class Nominations:
    """A bit for each prefix of a hash. Another hash with a noted prefix only nominates a row in vain."""

    def __init__(self, bits: Array | None = None) -> None:
        self.bits = np.zeros(1 << (_PREFIX_BITS - 3), np.uint8) if bits is None else bits

    def note(self, prefixes: Array) -> None:
        np.bitwise_or.at(self.bits, prefixes >> 3, (1 << (prefixes & 7)).astype(np.uint8))

    def folded(self, noted: int) -> Nominations:
        """As small as leaves one bit in 512 set, so that it fits a processor's cache."""
        size = min(len(self.bits), 1 << (64 * noted).bit_length())
        return Nominations(np.bitwise_or.reduce(self.bits.reshape(-1, size)))

    def among(self, hashes: Array) -> Indices:
        prefixes = _prefixes(hashes)
        bytes = self.bits.take((prefixes >> 3) & (len(self.bits) - 1))
        places = np.flatnonzero(bytes)
        nominated: Indices = places[bytes[places] >> (prefixes[places] & 7) & 1 == 1]
        return nominated


def spill_nominees(reading: KeyColumns, nominations: Nominations, target: Location, buckets: int) -> Spill:
    def nominate(batches: Iterator[tuple[Batch, list[Column]]]) -> None:
        for batch, columns in batches:
            hashes, is_whole = hashes_of(columns), whole_keys(columns)
            places = nominations.among(hashes)
            if not len(places := places if is_whole is None else places[is_whole[places]]):
                continue
            bucket_of = ((hashes[places] >> np.uint64(32)) % np.uint64(buckets)).astype(
                np.min_scalar_type(buckets)
            )
            places = places[np.argsort(bucket_of, kind="stable")]
            rows = pa.record_batch(
                [bytes_of(columns, places), from_numpy(batch.numbers(places))], schema=_NOMINEES
            )
            edges = np.append(0, np.cumsum(np.bincount(bucket_of, minlength=buckets))).tolist()
            messages = [rows[start:end].serialize() if start < end else b"" for start, end in pairwise(edges)]
            writer.add(batch.rows.start, b"".join(messages), np.cumsum([0, *map(len, messages)]))

    with spilling(target, buckets) as writer:
        reading.each_group(nominate)
    return writer.spill


def repeated_rows(
    spills: Sequence[Spilled], bucket: int, across_data: bool, most_bytes: int
) -> list[tuple[int, bytes]]:
    """Parts, each with some of its rows from `pack_rows`. Only distinct keys are held for long."""
    found = []
    seen, seen_in = pa.nulls(0, pa.large_binary()), np.empty(0, np.int32)  # keys, and the first DATA of each
    for pieces in _in_portions(spills, bucket, most_bytes):
        encoded = pa.concat_arrays([seen, *(rows["key"] for _, rows in pieces)]).dictionary_encode()
        numbers = to_numpy(encoded.indices)  # A key gets the next number where it first occurs.
        is_first = np.append(True, numbers[1:] > np.maximum.accumulate(numbers)[:-1])
        data = np.concatenate([seen_in, *(np.full(len(rows), each.data, np.int32) for each, rows in pieces)])
        start, seen, seen_in = len(seen), encoded.dictionary, data[is_first]
        is_repeat = data > seen_in[numbers] if across_data else ~is_first
        for each, rows in pieces:
            if len(repeats := to_numpy(rows["row"])[is_repeat[start : start + len(rows)]]):
                found.append((each.part, pack_rows(repeats)))
            start += len(rows)
    return found


def _in_portions(
    spills: Sequence[Spilled], bucket: int, most_bytes: int
) -> Iterator[list[tuple[Spilled, pa.RecordBatch]]]:
    portion, size = [], 0
    for each in spills:
        for content in each.spill.read(range(bucket, bucket + 1)):
            portion.append((each, pa.ipc.read_record_batch(pa.py_buffer(content), _NOMINEES)))
            if (size := size + len(content)) > most_bytes:
                yield portion
                portion, size = [], 0
    if portion:
        yield portion
