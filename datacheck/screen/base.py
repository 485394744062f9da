"""What a page screen takes and gives.

A screen only accelerates. It clears a column chunk when it is sure that pyarrow would decode it and that no
rule would mark anything in it. Whatever else it meets is left for decoding, which alone can condemn a row.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.rules import Rule


class Left(StrEnum):
    """Why a column is left for decoding, as `run.screen.left` in the report says it."""

    # The kernels' own answers, in the order of `Verdict` in native/verdict.h.
    MALFORMED_PAGE = "malformed page"
    ENCODING = "encoding"
    PAGE_TOO_LARGE = "page too large"
    PAGE_CHECKSUM = "page checksum"
    SUSPECT_VALUE = "suspect value"
    SUSPECT_NULL = "suspect null"
    SUSPECT_LENGTH = "suspect length"
    SUSPECT_PADDING = "suspect padding"
    SUSPECT_OFFSETS = "suspect offsets"
    SUSPECT_LENGTH_MISMATCH = "suspect length mismatch"
    PARTNER_DECODED = "paired column decoded"

    # Of a whole column.
    NO_SCREEN = "no screen"
    NO_COMPILER = "installed without a compiler"
    READ_BY_A_CHECK = "read by a check"
    MEASURED = "measured"
    PARTITION = "partition column"
    STRUCT = "struct"
    NESTED_TYPE = "nested type"
    TYPE = "type"
    RULE = "rule"
    TWO_SETS = "two sets"
    LONG_ALLOW_LIST = "long allow list"
    UNUSUAL_PADDING = "unusual padding"

    # Of one chunk.
    RECENTLY_DIRTY = "recently dirty"
    MALFORMED_FOOTER = "malformed footer"
    CODEC = "codec"
    EARLY_ARROW = "early Arrow writer"
    NO_ROWS = "no rows"
    CHUNK_TOO_LARGE = "chunk too large"
    TOO_LARGE_FOR_THE_GPU = "too large for the GPU memory"
    FILE_CHANGED = "file changed"

    @classmethod
    def of_verdict(cls, number: int) -> Left:
        return list(cls)[number - 1]  # 0 is clear

    def named(self, which: str) -> str:
        """As in "codec GZIP"."""
        return f"{self} {which}"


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
    left: dict[str, str] = field(default_factory=dict)  # name: a `Left`, which may name a codec, type or rule


class FileScreen(Protocol):
    """Prepared for one layout of columns. Safe to call from several threads, and for several files."""

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        """Screen one row group. Targets named in `skip` will be decoded anyway, and appear in no outcome."""
        ...


class Screen(Protocol):
    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> FileScreen: ...
