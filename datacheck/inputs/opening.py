"""Opening a file of a data set as a part."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa

from datacheck.inputs.discovery import DataFile
from datacheck.inputs.formats.choosing import KNOWN_FORMATS
from datacheck.inputs.parquet import ParquetPart
from datacheck.inputs.roles import holds_parquet
from datacheck.inputs.stream import StreamPart
from datacheck.inputs.tables.snapshot import TableFile
from datacheck.memory import Memory
from datacheck.parquet.decoder import ParquetDecoder, Unreadable
from datacheck.storage import Source, open_source
from datacheck.storage.partitions import typed

FilePart = ParquetPart | StreamPart


@contextmanager
def open_part(
    found: DataFile,
    is_text: Callable[[str], bool],
    memory: Memory | None = None,
    *,
    in_table_types: bool = False,
) -> Iterator[FilePart]:
    """`is_text` says of a partition column whether it is declared to hold text.

    Raises:
        Unreadable: The file is damaged.
        FileNotFoundError: It has gone since it was listed.
    """
    with (
        open_source(found.location) as source,
        part_in(source, found, is_text, memory or Memory(), in_table_types=in_table_types) as part,
    ):
        yield part


@contextmanager
def part_in(
    source: Source,
    found: DataFile,
    is_text: Callable[[str], bool],
    memory: Memory,
    *,
    repairs: bool = False,
    in_table_types: bool = False,
) -> Iterator[FilePart]:
    """As `open_part`, for a file that is open already.

    A table's file offers its pages where it can. With `in_table_types`, or for `repairs` in a column
    that it lacks, it is converted to the table's own types instead.
    """
    if found.format is None:
        file = _parquet(source, found, memory)
        yield ParquetPart(found.name, file, _constants(found, file.names, is_text))
        return
    if isinstance(found.format, TableFile) and not in_table_types:
        if stored := found.format.as_stored(ParquetDecoder(source, memory=memory), may_add=not repairs):
            yield ParquetPart(found.name, *stored)
            return
        yield StreamPart(found.format.read(source, memory), memory, found.name)
        return
    with source.fetching(lambda: [(0, source.size)]) as fetched:
        stream = found.format.read(fetched, memory)
        yield StreamPart(stream, memory, found.name, _constants(found, stream.schema.names, is_text))


def _constants(
    found: DataFile, stored: Collection[str], is_text: Callable[[str], bool]
) -> dict[str, pa.Scalar]:
    """The values of its partition, but for the columns that it stores itself."""
    return {key: typed(text, as_text=is_text(key)) for key, text in found.partition if key not in stored}


def _parquet(source: Source, found: DataFile, memory: Memory) -> ParquetDecoder:
    try:
        return ParquetDecoder(source, memory=memory)
    except Unreadable:
        if holds_parquet(found.location):
            raise
        raise Unreadable(f"its format is unknown. datacheck reads {KNOWN_FORMATS}") from None
