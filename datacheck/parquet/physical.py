"""A Parquet file read by its physical types alone, so that rows can be dropped without converting a value.

pyarrow does not know every logical type, and writes some that it knows in another form. But it writes an
INT64 or a BYTE_ARRAY back as it read it. So the annotations are taken off for reading, and the original
schema is put over what is written.
"""

from __future__ import annotations

from collections.abc import Collection

import pyarrow.parquet as pq

from datacheck.parquet import thrift
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.parquet.footer import (
    ElementField,
    FileField,
    MetadataField,
    for_pyarrow,
    leaves_of,
    metadata_of,
)
from datacheck.parquet.thrift import Items, Struct

_INT96, _FIXED_BYTES = 3, 7  # of Parquet's physical types
_ANNOTATIONS = (
    ElementField.CONVERTED_TYPE,
    ElementField.SCALE,
    ElementField.PRECISION,
    ElementField.LOGICAL_TYPE,
)
_VARIANT = 16  # among the logical types

# pyarrow writes these back unchanged, and their statistics need the annotation.
_KEPT = {"NONE", "STRING", "INT"}
# These sort as their physical type does, so that its statistics hold for them too.
_SORTED_AS_STORED = {*_KEPT, "DATE", "TIME", "TIMESTAMP", "ENUM", "JSON", "BSON", "UUID"}


def physical_view(file: ParquetDecoder, footer: Struct, typed_leaves: Collection[int]) -> ParquetDecoder:
    """`footer` is the file's own. `typed_leaves` keep their logical types, for a repair to work on."""
    schema = Items(thrift.STRUCT, (element.without() for element in footer[FileField.SCHEMA]))
    bare = footer.without(FileField.KEY_VALUES, FileField.COLUMN_ORDERS)
    bare[FileField.SCHEMA] = schema
    for element in schema:
        if _VARIANT in element.get(ElementField.LOGICAL_TYPE, ()):
            del element[ElementField.LOGICAL_TYPE]
    is_changed = False
    for leaf, (element, column) in enumerate(zip(leaves_of(bare), file.footer.schema, strict=True)):
        if leaf in typed_leaves:
            continue
        if column.logical_type.type not in _KEPT:
            for number in _ANNOTATIONS:
                element.pop(number, None)
        if element[ElementField.TYPE] == _INT96:  # Its pages are those of twelve plain bytes.
            element[ElementField.TYPE], is_changed = _FIXED_BYTES, True
            element.put(ElementField.TYPE_LENGTH, thrift.INT32, 12)
    if is_changed:
        bare = _with_chunk_types(bare)
    return ParquetDecoder(file.source, for_pyarrow(bare), file.memory)


def _with_chunk_types(footer: Struct) -> Struct:
    """A copy in which each chunk names the physical type that the schema now has."""
    footer = thrift.read_struct(thrift.write_struct(footer))[0]
    for group in footer[FileField.ROW_GROUPS]:
        for metadata, element in zip(metadata_of(group), leaves_of(footer), strict=True):
            metadata[MetadataField.TYPE] = element[ElementField.TYPE]
    return footer


def has_true_statistics(column: pq.ColumnSchema) -> bool:
    """Whether the minimum and maximum of its physical values are those of its logical ones."""
    logical, is_integer = column.logical_type.type, column.physical_type in ("INT32", "INT64")
    return column.physical_type != "INT96" and (
        logical in _SORTED_AS_STORED or (logical == "DECIMAL" and is_integer)
    )


def stores_alike(original: pq.ColumnSchema, written: pq.ColumnSchema) -> bool:
    """Whether pages written for the one column mean the same under the other's schema."""

    def layout(column: pq.ColumnSchema) -> tuple[object, ...]:
        is_fixed = column.physical_type in ("INT96", "FIXED_LEN_BYTE_ARRAY")
        type = (
            (12 if column.physical_type == "INT96" else column.length) if is_fixed else column.physical_type
        )
        return type, column.max_definition_level, column.max_repetition_level

    return layout(original) == layout(written)
