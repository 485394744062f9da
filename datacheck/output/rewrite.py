"""Writing a Parquet file like another, with some of its rows.

Row groups that keep all their rows are copied as bytes. The others are thinned in their pages where that is
possible, and else pyarrow encodes them. The footer is the original's with the new row groups in it, so the
types and the key-value metadata stay exactly as they were.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck import limits
from datacheck.columns.arrow import flatten
from datacheck.columns.column import Indices
from datacheck.columns.shape import shapes_of
from datacheck.inputs.pages import PageWalk
from datacheck.lazy import cached_property
from datacheck.output.thinning import metadata_for, thin_chunk
from datacheck.parquet import thrift
from datacheck.parquet.decoder import ParquetDecoder, Unreadable, decoding
from datacheck.parquet.footer import (
    MAGIC,
    ChunkField,
    FileField,
    GroupField,
    MetadataField,
    footer_bytes,
    metadata_of,
    read_footer,
)
from datacheck.parquet.guards import chunk_range
from datacheck.parquet.physical import has_true_statistics, physical_view, stores_alike
from datacheck.parquet.thrift import Items, Struct
from datacheck.storage import Location
from datacheck.storage.trouble import storage_errors

_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4", "UNKNOWN": "LZ4"}
_COPIED_AT_ONCE = 4 * limits.MIB
_PAGE_OFFSETS = (
    MetadataField.DATA_PAGE_OFFSET,
    MetadataField.INDEX_PAGE_OFFSET,
    MetadataField.DICTIONARY_PAGE_OFFSET,
)
_SIZES = (
    (GroupField.EXPANDED_BYTES, MetadataField.EXPANDED_BYTES),
    (GroupField.STORED_BYTES, MetadataField.STORED_BYTES),
)
# Page indexes and Bloom filters lie outside the chunks, and are left behind.
_INDEXES = range(ChunkField.OFFSET_INDEX_OFFSET, ChunkField.COLUMN_INDEX_LENGTH + 1)
_BLOOM_FILTER = MetadataField.BLOOM_FILTER_OFFSET, MetadataField.BLOOM_FILTER_LENGTH


class TypeChanged(Exception):
    """pyarrow cannot write a column in the form that the original has. The argument is its path."""


@contextmanager
def rewriting(original: ParquetDecoder, target: Location, typed_fields: Iterable[int]) -> Iterator[Rewriter]:
    """The file appears on a clean exit. `typed_fields` are the top-level fields that a repair works on."""
    with target.writing() as sink:
        rewriter = Rewriter(original, sink, target, typed_fields)
        yield rewriter
        rewriter.finish()


class Rewriter:
    """Read the rows for `write_group` from `rows`, in which most columns have their physical types."""

    def __init__(
        self, original: ParquetDecoder, sink: pa.NativeFile, target: Location, typed_fields: Iterable[int]
    ) -> None:
        self._original, self._sink, self._target = original, sink, target
        self._typed = {
            leaf for field in typed_fields if field < len(original.leaves) for leaf in original.leaves[field]
        }
        with decoding(original.source):
            self._footer = read_footer(original.source.read, original.source.size)
        self._groups, self._size = Items(thrift.STRUCT), 0
        self._append(MAGIC)

    @cached_property
    def rows(self) -> ParquetDecoder:
        with decoding(self._original.source):
            return physical_view(self._original, self._footer, self._typed)

    def copy_group(self, group: int) -> None:
        fields, buffer = range(len(self._original.schema)), memoryview(bytearray(_COPIED_AT_ONCE))
        shifts = []
        with self._original.fetching(group, fields) as file:
            for start, length in map(chunk_range, file.chunks(group, fields)):
                shifts.append(self._size - start)
                for offset in range(start, start + length, len(buffer)):
                    piece = buffer[: start + length - offset]
                    if offset < 0 or file.source.read_into(offset, piece) < len(piece):
                        raise Unreadable(f"a column of row group {group} lies outside the file")
                    self._append(piece)
        self._add_group(self._footer[FileField.ROW_GROUPS][group], shifts)

    def thin_group(self, group: int, dropped: Indices) -> bool:
        """Write a row group without these ascending rows. If it must be decoded, only return False."""
        file, leaves = self._original, range(self._original.footer.num_columns)
        # The pages are read up to three times, which would cost a store more than decoding them does.
        trails = (
            self._walk.trails(file, group, range(len(file.schema)))
            if file.source.descriptor is not None
            else {}
        )
        if not all(leaf in trails and trails[leaf].can_be_thinned for leaf in leaves):
            return False
        if not (kept := file.group_rows[group] - len(dropped)):
            return True
        thinned, chunks = self._footer[FileField.ROW_GROUPS][group].without(), Items(thrift.STRUCT)
        for leaf, original in zip(leaves, thinned[GroupField.CHUNKS], strict=True):
            start, written = self._size, thin_chunk(file, leaf, trails[leaf], dropped, kept, self._append)
            chunks.append(original.without())
            chunks[-1][ChunkField.METADATA] = metadata_for(written, start, original[ChunkField.METADATA])
        thinned[GroupField.CHUNKS] = chunks
        thinned[GroupField.ROWS] = kept
        for total, each in _SIZES:
            thinned.put(total, thrift.INT64, sum(metadata[each] for metadata in metadata_of(thinned)))
        self._add_group(thinned, [0] * len(chunks))
        return True

    @cached_property
    def _walk(self) -> PageWalk:
        return PageWalk(self._original)

    def write_group(self, rows: pa.Table, like: int) -> None:
        """Encode these rows as one row group, with the codecs of the original's row group `like`."""
        shift, encoded = self._size - len(MAGIC), _PagesOnly(self._append)
        with pq.ParquetWriter(encoded, rows.schema, **self._options(rows, like)) as writer:
            writer.write_table(rows, row_group_size=len(rows))
            encoded.end = bytearray()
        content = memoryview(encoded.end)
        footer = read_footer(lambda offset, length: bytes(content[offset : offset + length]), len(content))
        pages_end = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
        self._append(content[:pages_end])
        original = self._footer[FileField.ROW_GROUPS][like]
        for group in footer[FileField.ROW_GROUPS]:
            for ours, theirs in zip(metadata_of(group), metadata_of(original), strict=True):
                for number in MetadataField.TYPE, MetadataField.PATH:
                    ours[number] = theirs[number]
            self._add_group(group, [shift] * len(metadata_of(group)))

    def finish(self) -> None:
        footer = self._footer.without()
        footer[FileField.ROW_GROUPS] = self._groups
        footer[FileField.ROWS] = sum(group[GroupField.ROWS] for group in self._groups)
        self._append(footer_bytes(footer))

    def _append(self, content: bytes | memoryview) -> None:
        with storage_errors("write", self._target):
            self._sink.write(content)
        self._size += len(content)

    def _add_group(self, group: Struct, shifts: Sequence[int]) -> None:
        """`shifts` say how far each chunk has moved."""
        chunks = Items(thrift.STRUCT)
        for chunk, shift in zip(group[GroupField.CHUNKS], shifts, strict=True):
            metadata = chunk[ChunkField.METADATA].without(*_BLOOM_FILTER)
            for number in _PAGE_OFFSETS:
                if metadata.get(number, 0) > 0:  # Some writers store 0 for a page that is not there.
                    metadata[number] += shift
            chunks.append(moved := chunk.without(*_INDEXES))
            moved[ChunkField.METADATA], moved[ChunkField.FILE_OFFSET] = metadata, 0
        self._groups.append(moved := group.without(GroupField.ORDINAL, GroupField.FILE_OFFSET))
        moved[GroupField.CHUNKS] = chunks

    @cached_property
    def _common_options(self) -> tuple[dict[str, Any], list[str]]:
        """Also the paths that pyarrow gives the leaves, which differ for the older forms of lists."""
        columns = list(self._original.footer.schema)
        typed = [columns[leaf] for leaf in self._typed]
        options = {
            "store_schema": False,
            "data_page_version": "1.0",  # every trainer's reader knows these
            "use_deprecated_int96_timestamps": any(each.physical_type == "INT96" for each in typed),
            "store_decimal_as_integer": any(
                each.converted_type == "DECIMAL" and "INT" in each.physical_type for each in typed
            ),
        }
        probe = pa.BufferOutputStream()
        pq.ParquetWriter(probe, self.rows.schema, **options).close()
        written = list(pq.read_metadata(pa.BufferReader(probe.getvalue())).schema)
        for ours, theirs in zip(written, columns, strict=True):
            if not stores_alike(theirs, ours):
                raise TypeChanged(theirs.path)
        return options, [leaf.path for leaf in written]

    def _options(self, rows: pa.Table, like: int) -> dict[str, Any]:
        options, paths = self._common_options
        chunks = dict(zip(paths, self._original.chunks(like, range(len(self._original.schema))), strict=True))
        # Spark and DuckDB take NaN for the greatest number, and pyarrow's bounds would hide it.
        leaves = zip(paths, self._original.footer.schema, _leaves_have_nan(rows), strict=True)
        return options | {
            "write_statistics": [
                path for path, column, has_nan in leaves if has_true_statistics(column) and not has_nan
            ],
            "compression": {
                path: _CODECS.get(chunk.compression, chunk.compression) for path, chunk in chunks.items()
            },
            "use_dictionary": [path for path, chunk in chunks.items() if _gains_from_dictionary(chunk)],
        }


class _PagesOnly(io.RawIOBase):
    """A file for pyarrow that passes its pages on, so that no encoded row group has to be held."""

    def __init__(self, append: Callable[[bytes | memoryview], None]) -> None:
        self._append, self._position = append, 0
        self.end: bytearray | None = None  # once set, it takes what is left: the last pages, and the footer

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        if self.end is not None:
            self.end += content
        else:
            self._append(memoryview(content)[max(0, len(MAGIC) - self._position) :])
        self._position += len(content)
        return len(content)


def _leaves_have_nan(rows: pa.Table) -> Iterator[bool]:
    for shape in shapes_of(rows.schema):
        if not pa.types.is_struct(shape.type):
            pieces = rows.column(shape.field).chunks if pa.types.is_floating(shape.type) else ()
            yield any(np.isnan(flatten(piece, shape.path).values).any() for piece in pieces)


def _gains_from_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Building a dictionary is most of the cost of writing, so it is done only where it paid before."""
    width = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}.get(chunk.physical_type)
    had_one = any("DICTIONARY" in encoding for encoding in chunk.encodings)
    return had_one and (width is None or chunk.total_uncompressed_size < 0.6 * width * chunk.num_values)
