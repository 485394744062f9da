"""What is remembered of one column. None of it grows with the number of rows."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datacheck.columns.column import Array, Column
from datacheck.columns.shape import Shape, stored_type, type_name
from datacheck.drafting.padding import Paddings

MOST_STRINGS = 32
_LONGEST_STRING = 64  # bytes; anything longer is prose, not a category


@dataclass
class Extremes:
    low: Any = math.inf
    high: Any = -math.inf

    def add(self, numbers: Array) -> None:
        if len(numbers):
            self.low, self.high = min(self.low, numbers.min().item()), max(self.high, numbers.max().item())

    def __bool__(self) -> bool:
        return bool(self.low <= self.high)

    @property
    def varies(self) -> bool:
        return bool(self.low < self.high)


@dataclass
class Level:
    """One level of lists."""

    lengths: Extremes = field(default_factory=Extremes)
    elements: int = 0
    digest: Any = field(default_factory=hashlib.sha256)  # of all lengths: equal for parallel lists


@dataclass
class Observed:
    name: str
    files: int = 0
    is_partition: bool = False
    is_repeated: bool = False
    shapes: dict[str, Shape] = field(default_factory=dict)  # each stored type, by its description
    stored_types: dict[str, None] = field(default_factory=dict)  # the same, and the null type too
    untyped_depths: set[int] = field(default_factory=set)  # where a file stores it as lists of the null type

    has_nulls: bool = False
    rows: int = 0
    null_rows: int = 0
    has_null_elements: bool = False
    levels: list[Level] = field(default_factory=list)
    values: int = 0
    numbers: Extremes = field(default_factory=Extremes)  # the finite ones
    negatives: Extremes = field(default_factory=Extremes)
    is_finite: bool = True
    is_whole: bool = True
    strings: set[bytes] | None = field(default_factory=set)  # None once there are too many
    paddings: Paddings = field(default_factory=Paddings)

    @property
    def shape(self) -> Shape | None:
        return next(iter(self.shapes.values()), None)

    @property
    def depth(self) -> int:
        """The levels of lists that it has in every file."""
        return min([*(shape.depth for shape in self.shapes.values()), *self.untyped_depths], default=0)

    def meet(self, shape: Shape, *, is_stored: bool, is_repeated: bool) -> None:
        self.files += 1
        self.is_partition |= not is_stored
        self.is_repeated |= is_repeated
        if is_stored:
            self.stored_types[stored_type(shape)] = None
        if pa.types.is_null(shape.type):
            self.untyped_depths |= {shape.depth} - {0}
        elif is_stored:
            self.shapes.setdefault(stored_type(shape), shape)

    def add(self, column: Column, first_row: int) -> None:
        self.rows += column.rows
        self.has_nulls |= column.valid[0] is not None
        self.null_rows += 0 if column.valid[0] is None else int(np.count_nonzero(~column.valid[0]))
        self.has_null_elements |= any(valid is not None for valid in column.valid[1:])
        self.levels += [Level() for _ in range(column.depth - len(self.levels))]
        for level, offsets, valid in zip(self.levels, column.offsets, column.valid, strict=False):
            lengths = np.diff(offsets).astype(np.int64)
            level.lengths.add(lengths if valid is None else lengths[valid])
            level.elements += int(offsets[-1])
            level.digest.update(f"from row {first_row}".encode())
            level.digest.update(lengths)

        if isinstance(column.values, np.ndarray):
            self._add_numbers(column.values if column.valid[-1] is None else column.values[column.valid[-1]])
            if column.depth and column.values.dtype.kind in "iu":
                self.paddings.add(column)
        elif self.strings is not None and type_name(column.values.type) == "string":
            self._add_strings(column.values.drop_null(), self.strings)

    def _add_numbers(self, numbers: Array) -> None:
        self.values += len(numbers)
        if numbers.dtype.kind == "f":
            if not (finite := np.isfinite(numbers)).all():
                self.is_finite, numbers = False, numbers[finite]
            self.is_whole = self.is_whole and bool((np.trunc(numbers) == numbers).all())
        self.numbers.add(numbers)
        if self.numbers.low < 0 and not self.negatives.varies:
            self.negatives.add(numbers[numbers < 0])

    def _add_strings(self, strings: pa.Array, known: set[bytes]) -> None:
        self.values += len(strings)
        distinct = pc.unique(strings).cast(pa.large_binary())
        known.update(distinct[: MOST_STRINGS + 1].to_pylist())
        if len(known) > MOST_STRINGS or any(len(text) > _LONGEST_STRING for text in known):
            self.strings = None
