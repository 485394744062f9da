"""`positions_of`: positions count on by one, and begin again with each sequence of a packed row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from datacheck.columns.column import NO_ITEMS, Array, Column, Columns, Indices
from datacheck.columns.lists import ancestors, sum_lists
from datacheck.records import record
from datacheck.rules.base import Marks
from datacheck.rules.binding import Binding, missing_column
from datacheck.rules.evidence import Evidence, Sign, count_signs
from datacheck.rules.tokens.rows import Aligned, TokenRule, follow, is_known, is_whole


@record
class PositionOrder(TokenRule):
    """Marks positions that neither count on nor restart, or that do the wrong one of the two.

    A restart is a position in 0..`first`. Where `restarts` is absent or broken, any place may have one and
    a row may begin anywhere. It passes over padding.
    """

    first: int
    padding: int | None  # only where no mask says what padding is
    known: range | None
    restarts: str | None
    include_last: bool | None  # None if `restarts` holds lengths and not offsets

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.lists, self.restarts) if self.restarts else self.lists

    def offenders(self, columns: Columns) -> Indices:
        rows = self.aligned(columns)
        positions = rows.values[self.column]
        is_jump = np.zeros(len(positions) + 1, bool)
        with np.errstate(invalid="ignore", over="ignore"):
            np.not_equal(positions[1:] - positions[:-1], 1, out=is_jump[1:-1])
        if positions.itemsize < 4:  # A difference of 1 may come from wrapping.
            is_jump[1:-1] |= positions[1:] < positions[:-1]
        is_jump[rows.offsets] = False
        if self.mask:
            is_jump[:-1] &= rows.values[self.mask] != 0
        starts, is_told = self._told_starts(rows, columns)
        is_jump[starts] = False

        jumps = is_jump.nonzero()[0]
        if len(jumps):
            jumps = jumps[self._is_judged(rows, jumps) & self._is_judged(rows, jumps - 1)]
            is_bad = ~self._is_restart(positions[jumps])
            jumps = jumps[is_bad if is_told is None else is_bad | is_told[rows.rows_of(jumps)]]
        missed = starts[~self._is_restart(positions[starts])] if len(starts) else starts
        if len(missed):
            jumps = np.union1d(jumps, missed[self._is_judged(rows, missed)])
        return rows.stored_items(jumps)

    def _is_restart(self, positions: Array) -> Array:
        return (positions >= 0) & (positions <= self.first)

    def _is_judged(self, rows: Aligned, items: Indices) -> Array:
        is_judged = is_known(rows.values[self.column][items], self.known)
        if self.mask:
            return is_judged & (rows.values[self.mask][items] != 0)
        return (
            is_judged if self.padding is None else is_judged & (rows.values[self.ids][items] != self.padding)
        )

    def _told_starts(self, rows: Aligned, columns: Columns) -> tuple[Indices, Array | None]:
        """The items at which `restarts` begins a sequence, and for each row whether it can be trusted."""
        if not self.restarts:
            return NO_ITEMS, None
        told = columns[self.restarts]
        numbers, bounds = told.values.astype(np.int64), told.offsets[0]
        stored = rows.stored_rows(np.arange(len(rows.offsets) - 1))
        owners = np.repeat(np.arange(told.rows), told.lengths())
        # These are by stored row. A row that is not aligned has no length, so nothing fits it.
        lengths, origins = np.full(told.rows, -1), np.zeros(told.rows, np.int64)
        lengths[stored], origins[stored] = np.diff(rows.offsets), rows.offsets[:-1]

        is_wrong = (numbers < 0) | (numbers > lengths[owners])
        if self.include_last is None:
            before = np.cumsum(numbers) - numbers
            places, ends = before - before[bounds[owners]], sum_lists(numbers, bounds)
            is_told = ends == lengths
            if self.mask and not is_told.all():
                is_told[stored] |= self._skip_padding(rows, stored, ends, origins, ~is_told[stored])
        else:
            places, ends = numbers, lengths
            is_wrong |= self._breaks_offsets(told, numbers, lengths)
            is_told = bounds[1:] > bounds[:-1]
        is_told &= is_whole(told)
        is_told[owners[is_wrong]] = False
        is_start = is_told[owners] & (places < ends[owners])
        return (places + origins[owners])[is_start], is_told[stored]

    def _skip_padding(
        self, rows: Aligned, stored: Indices, sums: Array, origins: Array, is_open: Array
    ) -> Array:
        """Lengths may leave the padding out. Moves the origins of such rows to their first token."""
        assert self.mask is not None
        attended = np.flatnonzero(rows.values[self.mask])
        before: Array = np.searchsorted(attended, rows.offsets)
        fits = is_open & (np.diff(before) == sums[stored]) & (sums[stored] > 0)
        origins[stored[fits]] = attended[before[:-1][fits]]
        return fits

    def _breaks_offsets(self, told: Column, offsets: Array, lengths: Array) -> Array:
        bounds = told.offsets[0]
        filled = np.flatnonzero(bounds[1:] > bounds[:-1])
        firsts, lasts = bounds[filled], bounds[filled + 1] - 1
        is_wrong = np.zeros(len(offsets), bool)
        is_wrong[1:] = offsets[1:] < offsets[:-1]
        is_wrong[firsts] = offsets[firsts] != 0
        if self.include_last:
            is_wrong[lasts] |= offsets[lasts] != lengths[filled]
        return is_wrong

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        column, items = columns[self.column], self.all_marked(marks, columns)
        is_first = items == column.offsets[0][ancestors(column, items, 1)]
        runs_on = is_first | (column.values[items] - column.values[items - 1] == 1)
        return Evidence(signs=count_signs({Sign.RUNS_ON: runs_on}))


def bind(column: Binding) -> None:
    if not (spec := column.spec.positions_of) or not (
        ids := follow(column, "positions_of", spec.column or "")
    ):
        return
    restarts, include_last = spec.restarts, None
    if restarts and restarts not in column.shapes:
        needed_by = f", which {column.shape.name!r} refers to,"
        column.findings.append(missing_column(restarts, column.shapes, needed_by))
        return
    if restarts:
        told = column.shapes[restarts]
        include_last = next(
            (own.offsets.include_last for own in column.specs_of(restarts) if own.offsets), None
        )
        if not pa.types.is_null(told.type) and not (pa.types.is_integer(told.type) and told.depth <= 1):
            column.wrong_type(f"`positions_of.restarts` needs {restarts!r} to hold integers")
            return
        if not told.depth or pa.types.is_null(told.type):  # One length a row is one sequence a row.
            restarts = None
    column.add(
        PositionOrder,
        "position_order",
        1,
        f"counting on, with a restart where {restarts} says" if restarts else "counting on, or restarting",
        ids=ids.name,
        mask=ids.mask,
        first=spec.first or 0,
        padding=None if ids.mask else ids.padding,
        known=column.known_ids(),
        restarts=restarts,
        include_last=include_last,
    )
