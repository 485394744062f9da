"""The members of a vocabulary in lines of text, CSV, TSV or JSON. A ValueError says what is wrong."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.errors import did_you_mean

DELIMITERS = {".csv": ",;\t|", ".tsv": "\t"}
_HEADER_WITHIN = 50  # lines, as a title may stand above it
_CHUNK = 1 << 16
SPELLS_INTEGER = r"^-?\d+(\.0)?$"  # pandas writes 3.0 in a column that has gaps


def parse_members(text: str, suffix: str, column: str | None) -> pa.ChunkedArray:
    if suffix == ".json":
        return _from_json(text, column)
    if suffix in DELIMITERS:
        members = _only_column(text, suffix) if column is None else table_columns(text, suffix, [column])[0]
        return members.drop_null()
    if column is not None:
        raise ValueError("`column` goes only with a Parquet, .csv, .tsv or .json file")
    whole = pa.array([text.replace("\r\n", "\n").replace("\r", "\n")], pa.large_string())
    lines = pc.utf8_trim(pc.split_pattern(whole, "\n").flatten(), " \t")
    return pa.chunked_array([lines.filter(pc.not_equal(lines, ""))])


def parse_json(text: str, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def _from_json(text: str, column: str | None) -> pa.ChunkedArray:
    members = parse_json(text)
    if not isinstance(members, list):
        raise ValueError("it must hold a list, such as [3, 5]. Raw values with their ids are a `mapping`")
    if column is not None:
        if not all(isinstance(record, dict) and column in record for record in members):
            raise ValueError(f"with `column`, each entry must be an object that has the key {column!r}")
        members = [record[column] for record in members]
    members = [int(each) if type(each) is float and _is_exact(each) else each for each in members]
    members = [each for each in members if each is not None]
    wanted = str if members and isinstance(members[0], str) else int
    for each in members:
        if type(each) is not wanted:
            advice = "; name its key with `column`" if isinstance(each, dict) else ""
            raise ValueError(f"members are all integers or all strings, and it holds {each!r:.60}{advice}")
    if wanted is str:
        return pa.chunked_array([members], pa.large_string())
    try:
        return pa.chunked_array([members], pa.int64() if min(members, default=0) < 0 else pa.uint64())
    except OverflowError:
        raise ValueError("its numbers must all fit int64, or all fit uint64") from None


def _is_exact(number: float) -> bool:
    return number.is_integer() and abs(number) < 2**53


def _rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its last line."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


def _tops(text: str, suffix: str) -> dict[str, list[tuple[int, list[str]]]]:
    """The first rows, by each delimiter that the file may have."""
    start = text[: 1 << 16]
    return {
        sign: list(islice(_rows(start, sign, strict=False), _HEADER_WITHIN)) for sign in DELIMITERS[suffix]
    }


def table_columns(text: str, suffix: str, columns: Sequence[str], cure: str = "") -> list[pa.ChunkedArray]:
    """An empty cell is null. `cure` is said if a column is not there."""
    tops = _tops(text, suffix)
    if not any(tops.values()):
        return [pa.chunked_array([], pa.large_string()) for _ in columns]
    headers = [(sign, line, row) for sign, top in tops.items() for line, row in top if {*columns} <= {*row}]
    if not headers:
        names = max((top[0][1] for top in tops.values() if top), key=len)
        column = next(column for column in columns if column not in names)
        advice = did_you_mean(column, names) or f" Its first row is {', '.join(names):.200}."
        raise ValueError(f"it has no column {column!r}.{advice} {cure}".rstrip())
    delimiter, header_line, header = min(headers, key=lambda found: (-len(found[2]), found[1]))
    for column in columns:
        if header.count(column) > 1:
            raise ValueError(f"line {header_line} names the column {column!r} twice")
    rows = ((line, row) for line, row in _rows(text, delimiter) if line > header_line and row != header)
    return _cells(rows, [header.index(column) for column in columns], len(header))


def _only_column(text: str, suffix: str) -> pa.ChunkedArray:
    """Among integers a header shows itself. Among strings it could as well be a member."""
    tops = _tops(text, suffix)
    if not next(iter(tops.values())):
        return pa.chunked_array([], pa.large_string())
    for top in tops.values():
        if top and len(names := top[0][1]) > 1:
            raise ValueError(f"it has the columns {', '.join(names):.200}; name one with `column`")
    rows = _rows(text, next(iter(tops)))
    first, *second = islice(rows, 2)
    if re.match(SPELLS_INTEGER, first[1][0]):
        return _cells(chain([first], second, rows), [0], 1)[0]
    if second and re.match(SPELLS_INTEGER, second[0][1][0]):
        return _cells(chain(second, rows), [0], 1)[0]
    raise ValueError(
        f"its first line, {first[1][0]!r:.60}, may be a header or a member. "
        "Name it with `column` if it is a header; otherwise end the file's name in .txt"
    )


def _cells(rows: Iterator[tuple[int, list[str]]], places: Sequence[int], width: int) -> list[pa.ChunkedArray]:
    columns: list[list[pa.Array]] = [[] for _ in places]
    while block := list(islice(rows, _CHUNK)):
        for line, row in block:
            if len(row) < width or any(row[width:]):
                raise ValueError(f"line {line} has {len(row)} fields, and the header has {width}")
        for chunks, place in zip(columns, places, strict=True):
            chunks.append(pa.array([row[place] or None for _, row in block], pa.large_string()))
    return [pa.chunked_array(chunks, pa.large_string()) for chunks in columns]
