"""Dropping rows from a column chunk in its pages, which is quicker than decoding and encoding it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from datacheck.columns.column import Indices
from datacheck.parquet import thrift
from datacheck.parquet.decoder import CHANGED, ParquetDecoder, Unreadable
from datacheck.parquet.footer import MetadataField, StatisticsField
from datacheck.parquet.physical import has_true_statistics
from datacheck.parquet.thrift import Items, Struct
from datacheck.screen.extension import native
from datacheck.screen.host import native_file, this_thread

# In the order of `Order` in native/host/bounds.h.
_ORDERS = (None, "INT32", "UINT32", "INT64", "UINT64", "FLOAT", "DOUBLE", "BYTES")
# The fields of a chunk's metadata that thinning does not change.
_STILL_TRUE = MetadataField.TYPE, MetadataField.PATH, MetadataField.CODEC, MetadataField.KEY_VALUES
_LONGEST_BOUND = 4096  # in bytes, as pyarrow has it


class ThinChunk(NamedTuple):
    """What the footer says of a thinned chunk, as in native/host/thin.h."""

    rows: int
    entries: int
    values: int
    expanded_bytes: int
    stored_bytes: int
    dictionary_bytes: int
    encodings: int
    least: bytes | None
    greatest: bytes | None
    has_nan: bool


def thin_chunk(
    file: ParquetDecoder, leaf: int, trail: Any, rows: Indices, kept: int, write: Callable[[memoryview], None]
) -> ThinChunk:
    """Write a chunk that `can_be_thinned` without these ascending rows. `kept` rows must be left."""
    order = _ORDERS.index(_order_of(file.footer.schema.column(leaf)))
    dropped, source = rows.astype(np.uint32), native_file(file.source)
    written = native.thin(
        trail, dropped, order, source, this_thread.compress, write, this_thread.buffers, False
    )
    if written is None or (chunk := ThinChunk(*written)).rows != kept:
        raise Unreadable(CHANGED)
    return chunk


def _order_of(column: pq.ColumnSchema) -> str | None:
    if not has_true_statistics(column):
        return None
    if column.converted_type.startswith("UINT"):
        return f"U{column.physical_type}"
    return column.physical_type if column.physical_type in _ORDERS else "BYTES"


def metadata_for(chunk: ThinChunk, start: int, original: Struct) -> Struct:
    """For the footer, where the chunk was written at the offset `start`."""
    metadata = original.without(*(number for number in original if number not in _STILL_TRUE))
    metadata[MetadataField.ENCODINGS] = Items(
        thrift.INT32,
        (number for number in range(chunk.encodings.bit_length()) if chunk.encodings >> number & 1),
    )
    metadata[MetadataField.ENTRIES] = chunk.entries
    metadata[MetadataField.EXPANDED_BYTES] = chunk.expanded_bytes
    metadata[MetadataField.STORED_BYTES] = chunk.stored_bytes
    metadata[MetadataField.DATA_PAGE_OFFSET] = start + chunk.dictionary_bytes
    if chunk.dictionary_bytes:
        metadata.put(MetadataField.DICTIONARY_PAGE_OFFSET, thrift.INT64, start)
    metadata.put(MetadataField.STATISTICS, thrift.STRUCT, _statistics(chunk, original))
    return metadata


def _statistics(chunk: ThinChunk, original: Struct) -> Struct:
    statistics, before = Struct(), original.get(MetadataField.STATISTICS, ())
    statistics.put(StatisticsField.NULLS, thrift.INT64, chunk.entries - chunk.values)
    if chunk.has_nan:  # Spark and DuckDB take NaN for the greatest number, and bounds would hide it.
        return statistics
    least, greatest = chunk.least, chunk.greatest
    if least is None or greatest is None or max(len(least), len(greatest)) > _LONGEST_BOUND:
        return statistics
    # A footer is known to declare the column's sort order only if the original chunk has bounds.
    if StatisticsField.MIN_VALUE in before:
        statistics.put(StatisticsField.MIN_VALUE, thrift.BINARY, least)
        statistics.put(StatisticsField.MAX_VALUE, thrift.BINARY, greatest)
        statistics.put(StatisticsField.IS_MIN_EXACT, thrift.TRUE, True)
        statistics.put(StatisticsField.IS_MAX_EXACT, thrift.TRUE, True)
    if StatisticsField.NANS in before:
        statistics.put(StatisticsField.NANS, thrift.INT64, 0)
    return statistics
