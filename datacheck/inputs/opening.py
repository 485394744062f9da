"""Opening a file of a data set as a part."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from datacheck.inputs.discovery import DataFile
from datacheck.inputs.parquet import ParquetPart
from datacheck.inputs.part import Part
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.storage import open_source


@contextmanager
def open_part(found: DataFile, is_text: Callable[[str], bool]) -> Iterator[Part]:
    """`is_text` says of a partition column whether it is declared to hold text.

    Raises:
        Unreadable: The file is damaged.
        FileNotFoundError: It has gone since it was listed.
    """
    with open_source(found.location) as source:
        yield ParquetPart(found, ParquetDecoder(source), is_text)
