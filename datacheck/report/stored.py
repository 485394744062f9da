"""Reading quarantine files, which carry along columns of any name and type."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.columns.shape import with_leaves
from datacheck.errors import UsageError
from datacheck.storage import Location, open_source


@contextmanager
def opened(file: Location) -> Iterator[pq.ParquetFile]:
    try:
        with open_source(file) as source:
            yield pq.ParquetFile(source.for_pyarrow(), pre_buffer=False, buffer_size=1 << 20)
    except (OSError, KeyError, pa.ArrowException) as error:
        raise UsageError(f"{file} cannot be read as quarantined rows: {error}") from None


def distinct_names(schema: pa.Schema) -> list[str]:
    """Parquet allows one name twice. The second gains underscores."""
    names: dict[str, None] = {}
    stored = schema.names
    for name in stored:
        if name in names:
            while name in names or name in stored:
                name += "_"
        names[name] = None
    return list(names)


def plain_values(column: pa.Array) -> list[Any]:
    """As JSON can hold them: times, decimals, bytes, NaN and the infinities become text."""
    type = with_leaves(column.type, _within_python)
    return [_plain(value) for value in (column if type == column.type else column.cast(type)).to_pylist()]


def _within_python(type: pa.DataType) -> pa.DataType:
    """Python has no time in nanoseconds or past the year 9999, and no string that is not valid UTF-8."""
    if pa.types.is_dictionary(type):
        return _within_python(type.value_type)
    if pa.types.is_string(type) or pa.types.is_large_string(type):
        return pa.large_binary()
    return pa.large_string() if pa.types.is_temporal(type) else type


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_json = value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)
