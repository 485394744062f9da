"""What a page screen takes and gives.

A screen only accelerates. It clears a row of a column chunk when it is sure that pyarrow would decode the
chunk and that no rule would mark the row. It names the other rows as candidates, or leaves the whole chunk
for decoding. Only the judge, on decoded rows, can condemn one.
"""

from __future__ import annotations

import builtins
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.columns.column import NO_ITEMS, Indices
from datacheck.records import record
from datacheck.rules import Rule

R = TypeVar("R", bound=Rule)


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
    NOT_ON_THE_GPU = "not screened on the GPU"
    NESTED_TYPE = "nested type"
    TYPE = "type"
    RULE = "rule"
    TWO_SETS = "two sets"
    LONG_ALLOW_LIST = "long allow list"
    UNUSUAL_PADDING = "unusual padding"

    # Of one chunk.
    CANDIDATES = "candidate rows"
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


class NotScreened(Exception):
    """A column or a chunk is left for decoding, for the reason given."""


class Bytes(Protocol):
    """An open file. Reads are safe from several threads, and raise only errors of ours."""

    size: int

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill the buffer from this offset. The count returned is short only at the end of the file."""
        ...


@record
class GateQuestion:
    """What a column's gates want counted, among its values that are not null."""

    matching: tuple[int | float | str, ...] = ()  # exact in the column's own type
    total: bool = False


@record
class GateCounts:
    """The answer to a `GateQuestion`, for all rows of a chunk."""

    values: int
    matches: int
    finite: int  # the values in the total
    total: Fraction


@record
class Target:
    """One Parquet leaf of a file, with the rules declared on it. A struct has a target for each leaf."""

    name: str
    leaf: int
    type: pa.DataType  # as pyarrow decodes its whole top-level field, such as list<int64>
    rules: tuple[Rule, ...]
    path: tuple[int, ...] = ()  # the child taken at each struct on the way down
    field: int | None = None  # the same for the leaves of one struct
    question: GateQuestion | None = None

    def rules_of(self, kind: builtins.type[R]) -> list[R]:
        return [rule for rule in self.rules if isinstance(rule, kind)]


@record(eq=False)
class Suspects:
    """A chunk in which all other rows are cleared."""

    values: int  # of the whole chunk
    rows: Indices  # the candidates: ascending, each once, and counted from the start of the row group


@dataclass
class Outcome:
    """What became of each target in one row group: it is cleared, narrowed to candidate rows, or left.

    A `PairRule` counts as a rule of its own `column`. That column is left if the other one is.
    """

    cleared: dict[str, int] = field(default_factory=dict)  # name: len(Column.values), so nulls count
    left: dict[str, str] = field(default_factory=dict)  # name: a `Left`, which may name a codec, type or rule
    narrowed: dict[str, Suspects] = field(default_factory=dict)
    counts: dict[str, GateCounts] = field(default_factory=dict)  # a screen need not answer every question
    # For the cut, where each leaf's rows lie in its pages. Without these, it walks the pages itself.
    trails: dict[int, Any] = field(default_factory=dict, compare=False)

    @property
    def candidates(self) -> Indices:
        """Of all narrowed columns, ascending."""
        rows = np.sort(np.concatenate([NO_ITEMS, *(suspects.rows for suspects in self.narrowed.values())]))
        return rows[np.diff(rows, prepend=-1) > 0]


# The rows and the outcome of each row group of a file. Empty unless every target is cleared in all of them.
ClearedFile = list[tuple[int, Outcome]]


class FileScreen(Protocol):
    """Prepared for one layout of columns. Safe to call from several threads, and for several files."""

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        """Screen one row group. Targets named in `skip` will be decoded anyway, and appear in no outcome."""
        ...


class Screen(Protocol):
    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> FileScreen: ...
