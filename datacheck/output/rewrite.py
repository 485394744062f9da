"""Writing a Parquet file like another: the same types, key-value metadata and codecs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.parquet.decoder import ParquetDecoder
from datacheck.storage import Location
from datacheck.storage.trouble import closing_written, storage_errors

_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4", "UNKNOWN": "LZ4"}


@contextmanager
def writer_like(original: ParquetDecoder, target: Location) -> Iterator[pq.ParquetWriter]:
    options = _options(original)
    with target.writing() as sink:
        with storage_errors("write", target):
            writer = pq.ParquetWriter(sink, original.schema, **options)
            # The original's own keys, its Arrow schema among them if it has one, and no others.
            writer.add_key_value_metadata(original.footer.metadata or {})
        with closing_written(writer, target):
            yield writer


def _options(original: ParquetDecoder) -> dict[str, Any]:
    footer = original.footer
    leaves = [footer.schema.column(index) for index in range(footer.num_columns)]
    options = {
        "store_schema": False,
        "data_page_version": "1.0",  # every trainer's reader knows these
        "use_compliant_nested_type": False,  # keeps the name of a list's element
        "use_deprecated_int96_timestamps": any(leaf.physical_type == "INT96" for leaf in leaves),
        "store_decimal_as_integer": any(
            leaf.converted_type == "DECIMAL" and "INT" in leaf.physical_type for leaf in leaves
        ),
    }
    # Options go by the paths that pyarrow will give the leaves, which differ for the older forms of lists.
    probe = pa.BufferOutputStream()
    pq.ParquetWriter(probe, original.schema, **options).close()
    paths = [leaf.path for leaf in pq.read_metadata(pa.BufferReader(probe.getvalue())).schema]
    largest = original.group_rows.index(max(original.group_rows))
    chunks = dict(zip(paths, original.chunks(largest, range(len(original.schema))), strict=True))
    return options | {
        "compression": {
            path: _CODECS.get(chunk.compression, chunk.compression) for path, chunk in chunks.items()
        },
        "use_dictionary": [path for path, chunk in chunks.items() if _gains_from_dictionary(chunk)],
    }


def _gains_from_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Building a dictionary is most of the cost of writing, so it is done only where it paid before."""
    width = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}.get(chunk.physical_type)
    had_one = any("DICTIONARY" in encoding for encoding in chunk.encodings)
    return had_one and (width is None or chunk.total_uncompressed_size < 0.6 * width * chunk.num_values)
