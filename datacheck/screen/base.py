"""What a page screen takes and gives.

A screen only accelerates. It clears a column chunk when it is sure that pyarrow would decode it and that no
rule would mark anything in it. Whatever else it meets is left for decoding, which alone can condemn a row.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.rules import Rule


class Bytes(Protocol):
    """An open file. Reads are safe from several threads, and raise only errors of ours."""

    size: int

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill the buffer from this offset. The count returned is short only at the end of the file."""
        ...


@dataclass(frozen=True)
class Target:
    """A top-level column of a file that holds a single Parquet leaf, with the rules declared on it."""

    name: str
    leaf: int
    type: pa.DataType  # as pyarrow decodes the whole column, such as list<int64>
    rules: tuple[Rule, ...]


@dataclass
class Outcome:
    """What became of each target in one row group.

    A `PairRule` counts as a rule of its own `column`: that column is cleared only if the rule was checked.
    """

    cleared: dict[str, int] = field(default_factory=dict)  # name: len(Column.values), so nulls count
    left: dict[str, str] = field(default_factory=dict)  # name: why, in a few fixed words such as "codec GZIP"


class FileScreen(Protocol):
    """Prepared for one layout of columns. Safe to call from several threads, and for several files."""

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        """Screen one row group. Targets named in `skip` will be decoded anyway, and appear in no outcome."""
        ...


class Screen(Protocol):
    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> FileScreen: ...
