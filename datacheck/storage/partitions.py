"""Hive partitions: folders named `key=value`, whose key is a column of every file below."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

import pyarrow as pa

from datacheck.columns.arrays import text_scalar
from datacheck.storage import Location

Partition = tuple[tuple[str, str | None], ...]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"-?\d{1,19}")
_FLOAT = re.compile(r"-?(\d+\.\d+([eE][-+]?\d+)?|\de[-+]\d+|inf|Infinity)|nan|NaN")


def is_partition(folder_name: str) -> bool:
    return "=" in folder_name[1:]


def up_through_partitions(folder: Location) -> Iterator[Location]:
    """The folder, then each one above it for as long as the last was a partition."""
    yield folder
    while is_partition(folder.name) and folder.parent != folder:
        yield (folder := folder.parent)


def partition_of(path: str) -> Partition:
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if is_partition(folder))
    return tuple({unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}.items())


def typed(text: str | None, *, as_text: bool) -> pa.Scalar:
    """A folder's name has no type: it is the number that it spells, unless text is declared."""
    if text is None or (text == "NULL" and not as_text):  # as older DuckDB spells it
        return pa.NA
    if not as_text and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return text_scalar(text).cast(pa.int64())
    if not as_text and _FLOAT.fullmatch(text):
        return text_scalar(text).cast(pa.float64())
    if not as_text and text.lower() in ("true", "false"):
        return text_scalar(text).cast(pa.bool_())
    return text_scalar(text)
