"""What every rule offers: its offenders on the CPU, and how they are shown.

A column is a tree of *items*. The items at depth 0 are its rows, those at depth 1 the elements of the
rows' lists, and so on down to the values. Each rule marks items at one depth, for one reason.
Only `NotNull` marks a null; every other rule abstains on one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array, Columns, Indices
from datacheck.columns.lists import ancestors, sum_lists
from datacheck.columns.texts import values_as_text
from datacheck.findings import Reason, Severity
from datacheck.records import record
from datacheck.rules.evidence import Evidence

NO_POSITION = -1


@record
class Marks:
    """Where one rule is broken in one batch."""

    rule: Rule
    rows: Indices  # ascending, each once
    items: Indices  # for each row, the index of its first marked item among the batch's items at rule.depth
    count: int  # all marked items


@record
class Rule(ABC):
    """A declaration bound to the types of one part. Its fields are plain data, so kernels can run it too."""

    column: str
    reason: Reason
    severity: Severity
    depth: int

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns that must be at hand to run it."""
        return (self.column,)

    @abstractmethod
    def offenders(self, columns: Columns) -> Indices:
        """The ascending indices of all items that break it. This is the reference for what it means."""

    def positions(self, marks: Marks, columns: Columns) -> Indices:
        """Where each marked row's first offender stands in the row's outermost list."""
        if not self.depth:
            return np.full(len(marks.rows), NO_POSITION)
        column = columns[self.column]
        elements = ancestors(column, marks.items, self.depth, up_to=1)
        positions: Indices = elements - column.offsets[0][marks.rows]
        return positions

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        """Each marked row's first offender as text, or null where there is nothing to show."""
        return values_as_text(columns[self.column], marks.items)

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        """What the offenders have in common, for the hints."""
        return Evidence()

    def joined(self, other: Rule) -> Rule | None:
        """A single rule as strict as this and another of its kind, column and reason, if there is one."""
        return None

    def all_marked(self, marks: Marks, columns: Columns) -> Indices:
        """Every marked item, where `marks` names only the first of each row."""
        return marks.items if marks.count == len(marks.items) else self.offenders(columns)


@record
class PairRule(Rule):
    """A rule between two columns. It abstains where either side is null."""

    other: str

    @property
    def reads(self) -> tuple[str, ...]:
        return self.column, self.other

    def comparable_rows(self, columns: Columns) -> Array | None:
        """Rows with no null on either side, nor among the integers that describe the other column."""
        column = columns[self.column]
        rows = _both_valid(column.valid[0], columns[self.other].valid[0])
        if column.depth and (valid := column.valid[1]) is not None:
            rows = _both_valid(rows, sum_lists(~valid, column.offsets[0]) == 0)
        return rows


def marked(is_bad: Array, valid: Array | None) -> Indices:
    """The indices of the bad items that are not null."""
    items: Indices = is_bad.nonzero()[0]
    return items if valid is None else items[valid[items]]


def _both_valid(ours: Array | None, theirs: Array | None) -> Array | None:
    return theirs if ours is None else ours if theirs is None else ours & theirs
