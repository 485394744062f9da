"""What Categorify's ids stood for."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.errors import SchemaError
from datacheck.schema.categorify import Categories, parts_of, read_unique_file
from datacheck.schema.vocabulary import Vocabulary
from datacheck.storage import Location, open_source

_LONGEST = 200


def raw_values(ids: Collection[int], categories: Categories, vocabulary: Vocabulary | None) -> dict[int, str]:
    """For those of the ids that the category file explains. The data is none the worse for a damaged one."""
    if categories.file is None:
        return {}
    try:
        unique = read_unique_file(categories.file)
        first = unique.start or categories.first  # `single_table` shifts ids, and only the file says so
        if not unique.start and vocabulary and vocabulary.ids and vocabulary.ids.stop < first + unique.rows:
            return {}  # before 23.06, `num_buckets` alone hashes every value, yet the file is written
        wanted = {id - first for id in ids if 0 <= id - first < unique.rows}
        return {first + row: text for row, text in _read_rows(categories.file, wanted)}
    except (OSError, pa.ArrowException, SchemaError):
        return {}


def _read_rows(file: Location, rows: set[int]) -> Iterator[tuple[int, str]]:
    """Frequent values come first, so little of a large file is read."""
    start = 0
    for part in parts_of(file):
        with open_source(part) as source:
            reader = pq.ParquetFile(source.for_pyarrow(), buffer_size=1 << 20, pre_buffer=False)
            for batch in reader.iter_batches(columns=_value_columns(reader.schema_arrow), use_threads=False):
                for row in rows:
                    if 0 <= row - start < len(batch):
                        values = [column[row - start].as_py() for column in batch.columns]
                        if any(value is not None for value in values):
                            yield row, ", ".join(map(_text, values))[:_LONGEST]
                start += len(batch)
                if start > max(rows, default=0):
                    return


def _value_columns(schema: pa.Schema) -> list[str]:
    """One, or one for each input of a combined encoding. The frequencies are named after them."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    return names[:-1] if names[-1] in ("_".join([*names[:-1], end]) for end in ("size", "count")) else names


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
