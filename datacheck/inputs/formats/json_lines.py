"""JSON lines, compressed or not.

Any line may bring a new key or a wider type, and a part has one schema. So the file is parsed twice: once for
the types, and once for the rows.
"""

from __future__ import annotations

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from datacheck import limits
from datacheck.columns.arrays import to_numpy
from datacheck.columns.column import Array, Indices
from datacheck.columns.shape import with_leaves
from datacheck.inputs.formats.base import Format
from datacheck.inputs.stream import Stream
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable, decoding
from datacheck.records import record
from datacheck.storage import Source

CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd", "lz4": "lz4"}  # by suffix
_DECODED_A_BYTE = 4  # at most, as "0," becomes an int64
_EXACT_IN_A_FLOAT = 2**53
_LONG_LINE = 999_000  # Some releases of pyarrow parse no line of a million bytes.


class LineTypes(NamedTuple):
    """The types that hold all lines of a file, and their number."""

    schema: pa.Schema
    rows: int
    signed: list[str]  # the columns with a negative integer
    inexact: list[str]  # those with an integer that a float would round


# One run may open a file several times: for a sample, for its keys, for the scan and for the copy.
_surveys: dict[object, LineTypes] = {}
_MOST_SURVEYS = 4_096


class _Lines(NamedTuple):
    """Some whole lines of the file."""

    first: int  # from 1
    text: bytes
    ends: Indices

    def head(self, count: int) -> _Lines:
        return _Lines(self.first, self.text[: self.ends[count - 1]], self.ends[:count])


@record
class JsonLines(Format):
    codec: str | None
    widened: tuple[tuple[str, pa.DataType], ...] = ()  # the columns that other shards give a wider type

    def read(self, source: Source, memory: Memory) -> Stream:
        own, widened = self.types_of(source, memory), dict(self.widened)
        schema = pa.schema(field.with_type(widened.get(field.name, field.type)) for field in own.schema)
        return Stream(schema, own.rows, self._batches(source, memory, schema))

    def types_of(self, source: Source, memory: Memory) -> LineTypes:
        version = source.location, source.stamp
        if (survey := _surveys.get(version)) is None:
            if len(_surveys) > _MOST_SURVEYS:
                _surveys.clear()
            survey = _surveys[version] = self._survey(source, memory)
        return survey

    def _survey(self, source: Source, memory: Memory) -> LineTypes:
        schema, rows = pa.schema([]), 0
        huge, signed, inexact = set[str](), set[str](), set[str]()
        for lines in self._pieces(source, memory):
            try:
                schema, table = _widened(schema, lines)
            except pa.ArrowException:
                raise _first_fault(schema, lines) from None
            rows += len(table)
            huge |= {name for name in table.column_names if _is_past_int64(table[name])}
            for name in table.column_names:
                for integers in _integers_in(table[name].chunks):
                    if (least := int(integers.min())) < 0:
                        signed.add(name)
                    if max(-least, int(integers.max())) > _EXACT_IN_A_FLOAT:
                        inexact.add(name)
        if rows and not schema:
            raise Unreadable("its lines have no keys")
        for name in huge:  # pyarrow rounds a whole column to floats for one integer past int64
            at = schema.get_field_index(name)
            exact = schema.set(at, pa.field(name, with_leaves(schema.types[at], lambda _: pa.uint64())))
            with suppress(pa.ArrowException):  # It does hold floats.
                for lines in self._pieces(source, memory):
                    _parsed(lines, exact)
                schema = exact
                inexact.add(name)
        return LineTypes(schema, rows, sorted(signed), sorted(inexact))

    def _batches(self, source: Source, memory: Memory, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for lines in self._pieces(source, memory):
            with decoding(source):
                yield from _parsed(lines, schema).combine_chunks().to_batches()

    def _pieces(self, source: Source, memory: Memory) -> Iterator[_Lines]:
        first, unfinished = 1, bytearray()
        try:
            with decoding(source):
                stream = source.for_pyarrow().get_stream(0, source.size)
                stream = pa.CompressedInputStream(stream, self.codec) if self.codec else stream
                more = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
                while more := more + stream.read(memory.batch_bytes // _DECODED_A_BYTE):
                    whole, newline, rest = more.rpartition(b"\n")
                    if newline:
                        lines = _lines(first, b"".join([unfinished, whole, newline]))
                        first, unfinished = first + len(lines.ends), bytearray()
                        yield from _long_ones_apart(lines)
                    unfinished += rest
                    more = b""
                    if len(unfinished) > limits.JSON_LINE_BYTES:
                        raise ValueError(
                            f"a line is longer than the limit of {limits.JSON_LINE_BYTES:,} bytes"
                        )
        except Unreadable as error:
            raise Unreadable(f"at or after line {first:,}: {error}") from None
        if unfinished.strip():
            yield _lines(first, bytes(unfinished) + b"\n")


def _lines(first: int, text: bytes) -> _Lines:
    return _Lines(first, text, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)


def _long_ones_apart(lines: _Lines) -> Iterator[_Lines]:
    """Without pieces that are blank."""
    starts = np.append(0, lines.ends)
    long = np.flatnonzero(np.diff(starts) > _LONG_LINE)
    for start, stop in pairwise(np.unique([0, *long, *(long + 1), len(lines.ends)]).tolist()):
        if not (text := lines.text[starts[start] : starts[stop]]).isspace():
            yield _Lines(lines.first + start, text, lines.ends[start:stop] - starts[start])


def _parsed(lines: _Lines, schema: pa.Schema | None = None) -> pa.Table:
    from pyarrow import json

    longest = int(np.diff(lines.ends, prepend=0).max())
    blocks = json.ReadOptions(block_size=max(limits.MIB, longest + 1))  # a line must not span three
    try:
        return json.read_json(pa.BufferReader(lines.text), blocks, json.ParseOptions(explicit_schema=schema))
    except pa.ArrowException as error:
        if len(lines.ends) > 1 or "CAPACITY" not in str(error):
            raise
    return _parsed_by_python(lines.text, schema)


def _parsed_by_python(line: bytes, schema: pa.Schema | None) -> pa.Table:
    from json import loads

    try:
        if not isinstance(row := loads(line), dict):
            raise ValueError("it is a lone value")
        if schema is None:
            return pa.table({name: pa.array([value]) for name, value in row.items()})
        # A cast refuses what does not fit, where `pa.array` with a type would cut a fraction off.
        return pa.table([pa.array([row.get(each.name)]).cast(each.type) for each in schema], schema=schema)
    except (ValueError, OverflowError, RecursionError) as error:
        raise pa.ArrowInvalid(f"{error!s:.200}") from None


def _widened(schema: pa.Schema, lines: _Lines) -> tuple[pa.Schema, pa.Table]:
    """A schema that holds these lines too, and their rows."""
    table = _parsed(lines)
    found = pa.schema(field.with_type(with_leaves(field.type, _as_written)) for field in table.schema)
    return pa.unify_schemas([schema, found], promote_options="permissive"), table


def _is_past_int64(column: pa.ChunkedArray) -> bool:
    for values in column.chunks:
        while pa.types.is_list(values.type):
            values = values.flatten()
        if pa.types.is_floating(values.type) and (to_numpy(values.drop_null()) >= 2.0**63).any():
            return True
    return False


def _integers_in(arrays: Iterable[pa.Array]) -> Iterator[Array]:
    for values in arrays:
        while pa.types.is_list(values.type):
            values = values.flatten()
        if pa.types.is_struct(values.type):
            yield from _integers_in(values.flatten())
        elif pa.types.is_integer(values.type) and values.null_count < len(values):
            yield to_numpy(values.drop_null())


def _as_written(type: pa.DataType) -> pa.DataType:
    """pyarrow takes text that looks like a date for one."""
    return pa.string() if pa.types.is_timestamp(type) else type


def _first_fault(schema: pa.Schema, lines: _Lines) -> Unreadable:
    """pyarrow counts rows within its own blocks, so the line is found by halving."""

    def fault_within(count: int) -> str:
        try:
            _widened(schema, lines.head(count))
        except pa.ArrowException as error:
            return re.sub(r"^JSON parse error: |\.? in row \d+$", "", str(error))
        return ""

    count = bisect_left(range(1, len(lines.ends)), True, key=lambda count: bool(fault_within(count))) + 1
    line = lines.text[lines.ends[count - 2] if count > 1 else 0 : lines.ends[count - 1]]
    cause = _plain_cause(line) or fault_within(count)
    return Unreadable(f"line {lines.first + count - 1:,} is not a JSON object like the others: {cause}")


def _plain_cause(line: bytes) -> str | None:
    """For the usual mistakes, of which pyarrow's own words say little."""
    if line.lstrip().startswith(b"["):
        return "it begins a list. Write one object a line, as `to_json(lines=True)` does"
    if found := re.search(rb"NaN|Infinity", re.sub(rb'"(?:[^"\\]++|\\.)*+"?', b"", line)):
        return f"it has {found[0].decode()}, which Python writes but JSON lacks. Write null instead"
    return None
