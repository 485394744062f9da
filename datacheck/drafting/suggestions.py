"""Gates and keys that the data passes, but only its owner can vouch for. They become comments."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, islice
from typing import Any

import pyarrow as pa

from datacheck.columns.arrow import to_arrow
from datacheck.columns.column import Columns
from datacheck.columns.shape import Shape, is_text
from datacheck.drafting.observed import Observed

FEWEST_ROWS = 100  # Fewer say nothing of what is usual.
_KEY_SAMPLE, _MOST_KEYS_TRIED = 1 << 16, 50

Line = tuple[str, Any, str]  # a key, its value, and a comment


def likely_key(columns: Columns, shapes: Mapping[str, Shape]) -> list[str]:
    """The first column, or else pair of columns, that tells the first rows of a batch apart."""
    table = pa.table(
        {
            name: to_arrow(columns[name].between(0, _KEY_SAMPLE), shape)
            for name, shape in shapes.items()
            if not shape.depth and columns[name].valid[0] is None and _may_be_in_a_key(shape.type)
        }
    )
    if len(table) < FEWEST_ROWS:
        return []
    names = table.column_names
    for key in (*combinations(names, 1), *islice(combinations(names, 2), _MOST_KEYS_TRIED)):
        numbered = table.select(key).rename_columns(list(map(str, range(len(key)))))  # A dot would be a path.
        if len(numbered.group_by(numbered.column_names, use_threads=False).aggregate([])) == len(table):
            return list(key)
    return []


def _may_be_in_a_key(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_timestamp(type) or is_text(type))


def for_column(seen: Observed) -> Iterator[Line]:
    if seen.rows < FEWEST_ROWS or seen.is_partition:
        return
    share = seen.null_rows / seen.rows
    if 0 < (most := math.ceil(200 * share)) < 100:
        yield "nulls", {"max": f"{most}%"}, f"{100 * share:.2g}% were null"
    if not seen.depth and seen.is_whole and (seen.numbers.low, seen.numbers.high) == (0, 1):
        yield "distinct", {"min": 2}, "fails if it collapses to one value"


def for_all(rows: int, key: list[str]) -> Iterator[Line]:
    if rows < FEWEST_ROWS:
        return
    yield "rows", {"min": rows // 2}, "half of those seen; `per: partition` judges each partition"
    if key:
        yield "unique", key, "the first rows differ in this; the others were not compared"
        yield "disjoint", key, "with `validate train valid`, finds rows that are in both"
