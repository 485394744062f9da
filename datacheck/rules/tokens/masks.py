"""`mask_of`: an attention mask is 0 on padding. Any other number attends, so it may number documents."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa

from datacheck.columns.column import NO_ITEMS, Columns, Indices
from datacheck.records import record
from datacheck.rules.base import Marks
from datacheck.rules.binding import Binding, Side
from datacheck.rules.evidence import Evidence, Sign
from datacheck.rules.tokens.rows import Aligned, TokenRule, follow


@record
class AttendedPadding(TokenRule):
    """Marks the elements of the mask that attend to the padding id."""

    padding: int

    def offenders(self, columns: Columns) -> Indices:
        rows = self.aligned(columns)
        is_bad = rows.values[self.ids] == self.padding
        is_bad &= rows.values[self.column] != 0
        return rows.stored_items(is_bad.nonzero()[0])


@record
class NothingAttended(TokenRule):
    """Marks masks that are all 0. An empty row is left to `length`."""

    def offenders(self, columns: Columns) -> Indices:
        rows = self.aligned(columns)
        mask, (filled, firsts, lasts) = rows.values[self.column], rows.filled()
        suspects = filled[~np.logical_or(mask[firsts], mask[lasts])]
        return rows.stored_rows(suspects[~rows.attends(self.column, suspects)]) if len(suspects) else NO_ITEMS

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        return Evidence(signs=Counter({Sign.NOTHING_ATTENDED.value: len(marks.rows)}))


@record
class OtherSide(TokenRule):
    """Marks rows that are padded on the side that is not the `usual` one.

    Without that, the usual side is the one of most rows in the batch.
    """

    usual: Side | None

    def offenders(self, columns: Columns) -> Indices:
        rows = self.aligned(columns)
        left, right = padded_rows(rows, self.column)
        is_left_usual = self.usual == "left" if self.usual else len(left) > len(right)
        return rows.stored_rows(right if is_left_usual else left)

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        mask = columns[self.column]
        on_the_left = int(np.count_nonzero(mask.values[mask.offsets[0][marks.rows]] == 0))
        return Evidence(signs=+Counter({Sign.AT_START.value: on_the_left}))

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        mask = columns[self.column]
        starts, stops = mask.offsets[0][marks.rows], mask.offsets[0][marks.rows + 1]
        sides = np.where(mask.values[stops - 1] != 0, "the left", "both sides")
        return pa.array([f"padded on {side}" for side in np.where(mask.values[starts], "the right", sides)])


def padded_rows(rows: Aligned, mask: str) -> tuple[Indices, Indices]:
    """Those that are padded on the left, and on the right. A row that attends to nothing is neither."""
    values, (filled, firsts, lasts) = rows.values[mask], rows.filled()
    on_the_left, on_the_right = values[firsts] == 0, values[lasts] == 0
    if len(both := (on_the_left & on_the_right).nonzero()[0]):
        on_the_left[both] = on_the_right[both] = rows.attends(mask, filled[both])
    return filled[on_the_left], filled[on_the_right]


def bind(column: Binding) -> None:
    if not column.spec.mask_of or not (ids := follow(column, "mask_of", column.spec.mask_of)):
        return
    lists = {"ids": ids.name, "mask": None}
    if (padding := ids.mere_padding) is not None:
        words = f"0 on the padding id {padding}"
        column.add(AttendedPadding, "mask_mismatch", 1, words, padding=padding, **lists)
    column.add(NothingAttended, "mask_mismatch", 0, "not 0 throughout", **lists)
    usual = column.padded_sides.get(column.shape.name)
    column.warn(OtherSide, "misplaced_padding", 0, "one side for all padding", usual=usual, **lists)
