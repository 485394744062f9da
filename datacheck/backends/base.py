"""What every backend takes and gives: columns as flat arrays in, marked rows out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from datacheck.rules import Rule

# A contiguous 1-D NumPy array. The GPU backend also takes CuPy arrays, and uses them where they are.
Array = Any
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Column:
    """One column of a batch, flattened.

    `offsets[d]` (int32 or int64) splits the items at depth d + 1 among those at depth d. It starts at 0,
    never decreases and ends at their number; a null list is empty. `valid[d]` is a bool for each item at
    depth d, or None when none is null. `values` are the deepest items: numbers in their stored type (booleans
    as uint8, anything beneath a null), or a pyarrow array for every other type.
    """

    offsets: tuple[Array, ...]
    valid: tuple[Array | None, ...]
    values: Array

    @property
    def depth(self) -> int:
        return len(self.offsets)

    @property
    def rows(self) -> int:
        return len(self.offsets[0]) - 1 if self.offsets else len(self.values)

    def between(self, start: int, stop: int) -> Column:
        """These rows of a column on the host."""
        offsets, valid = [], []
        for depth, mask in enumerate(self.valid):
            valid.append(None if mask is None else mask[start:stop])
            if depth < self.depth:
                bounds = self.offsets[depth][start : stop + 1]
                offsets.append(bounds - bounds[0])
                start, stop = int(bounds[0]), int(bounds[-1])
        return Column(tuple(offsets), tuple(valid), self.values[start:stop])


@dataclass(frozen=True)
class Marks:
    """Where one rule is broken in one batch."""

    rule: Rule
    rows: Indices  # ascending, each once
    items: Indices  # for each row, the index of its first marked item among the batch's items at rule.depth
    count: int  # all marked items


class Backend(Protocol):
    """Safe to call from several threads at once."""

    name: str

    def locate(self, rules: Sequence[Rule], columns: Mapping[str, Column]) -> list[Marks]:
        """The marks of each broken rule, in the rules' order. `Condition` rules are never passed."""
        ...
