"""`labels_of`: what the loss is taken on. Its rules abstain on a row whose mask attends to nothing."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from datacheck.columns.column import NO_ITEMS, Array, Column, Columns, Indices
from datacheck.columns.lists import ancestors, elements_of, sum_lists
from datacheck.records import record
from datacheck.rules.base import Marks
from datacheck.rules.binding import Binding
from datacheck.rules.evidence import Evidence, Sign, count_signs
from datacheck.rules.tokens.rows import Aligned, TokenRule, follow, is_known
from datacheck.schema.tokens import LabelColumn, TokenColumn, is_list_of_numbers

_PADDING_RUN = 2  # Without a mask, a single padding id at the end of a row may be chance.


@record
class _LabelRule(TokenRule):
    ignore: int
    shift: int  # The label at place i stands for the token at place i + shift.
    padding: int | None  # only where no mask says what padding is
    known_labels: range | None

    def _is_padding(self, rows: Aligned, items: Indices) -> Array:
        if self.mask:
            return rows.values[self.mask][items] == 0
        return np.isin(items, self._trailing_padding(rows))

    def _trailing_padding(self, rows: Aligned) -> Indices:
        """The items in runs of the padding id that end a row, after something else."""
        if self.padding is None:
            return NO_ITEMS
        ids, (filled, _, lasts) = rows.values[self.ids], rows.filled()
        if not len(padded := filled[ids[lasts] == self.padding]):
            return NO_ITEMS
        items, bounds = elements_of(rows.offsets, padded)
        last_token = np.maximum.reduceat(np.where(ids[items] == self.padding, -1, items), bounds[:-1])
        is_run = (last_token >= 0) & (items[bounds[1:] - 1] - last_token >= _PADDING_RUN)
        lengths = np.diff(bounds)
        is_in_run = np.repeat(is_run, lengths) & (items > np.repeat(last_token, lengths))
        return np.compress(is_in_run, items)


@record
class WrongLabel(_LabelRule):
    """Marks labels that are neither ignored nor the id that they stand for. It passes over padding."""

    known_ids: range | None

    def offenders(self, columns: Columns) -> Indices:
        rows, shift = self.aligned(columns), self.shift
        labels, ids = rows.values[self.column], rows.values[self.ids][shift:]
        labels = labels[: len(ids)]
        is_bad = labels != ids
        is_bad &= labels != self.ignore
        if not len(items := is_bad.nonzero()[0]):
            return NO_ITEMS
        items = items[items + shift < rows.offsets[rows.rows_of(items) + 1]]
        items = items[is_known(labels[items], self.known_labels) & is_known(ids[items], self.known_ids)]
        is_padding = self._is_padding(rows, items + shift)
        if shift and self.padding is not None:  # The last label may be a token that was cut off the input.
            is_padding |= ids[items] == self.padding
        return rows.stored_items(items[~is_padding])

    def evidence(self, marks: Marks, columns: Columns) -> Evidence:
        labels, ids, items = columns[self.column], columns[self.ids], self.all_marked(marks, columns)
        rows = ancestors(labels, items, 1)
        meant = items - labels.offsets[0][rows] + ids.offsets[0][rows] + self.shift

        def equals_neighbour(step: int) -> Array:
            """Past the end of its row, a neighbour is not known to differ."""
            is_inside = (meant + step >= ids.offsets[0][rows]) & (meant + step < ids.offsets[0][rows + 1])
            return ~is_inside | (ids.values.take(meant + step, mode="clip") == labels.values[items])

        shown = {Sign.NEXT_ID: equals_neighbour(1), Sign.PREVIOUS_ID: equals_neighbour(-1)}
        return Evidence(signs=count_signs(shown))


@record
class LossOnPadding(_LabelRule):
    """Marks labels on padding. A shifted label may stand on padding if its token does not."""

    def offenders(self, columns: Columns) -> Indices:
        rows = self.aligned(columns)
        labels = rows.values[self.column]
        if self.mask:
            is_bad = labels != self.ignore
            is_bad &= rows.values[self.mask] == 0
            items: Indices = is_bad.nonzero()[0]
        else:
            items = self._trailing_padding(rows)
            items = items[labels[items] != self.ignore]
        if not len(items):
            return items
        items = items[is_known(labels[items], self.known_labels)]
        owners = rows.rows_of(items)
        is_bad = rows.attends(self.mask, owners)
        if self.shift:
            has_token = items + self.shift < rows.offsets[owners + 1]
            is_bad[has_token] &= self._is_padding(rows, items[has_token] + self.shift)
        return rows.stored_items(items[is_bad])


@record
class FewTargets(TokenRule):
    """Marks rows with fewer than `least` labels that are not ignored. Empty input is left to `length`."""

    ignore: int
    least: int
    drops_first: bool  # A model that shifts the labels itself never learns the first one.

    def offenders(self, columns: Columns) -> Indices:
        rows = self.aligned(columns)
        filled, firsts, _ = rows.filled()
        is_target = rows.values[self.column] != self.ignore
        if self.drops_first:
            is_target[firsts] = False
        if self.least == 1:
            poor = filled[~np.logical_or.reduceat(is_target, firsts)]
        else:
            poor = filled[np.add.reduceat(is_target, firsts, dtype=np.int64) < self.least]
        if self.ids == self.column and len(filled) < len(rows.offsets) - 1:
            poor = np.union1d(poor, np.flatnonzero(np.diff(rows.offsets) == 0))
        return rows.stored_rows(poor[rows.attends(self.mask, poor)]) if len(poor) else poor

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        labels = columns[self.column]
        items, bounds = elements_of(labels.offsets[0], marks.rows)
        is_target = labels.values[items] != self.ignore
        if self.drops_first:
            is_target[bounds[:-1]] = False
        return pa.array([f"{count} to learn" for count in sum_lists(is_target, bounds).tolist()], pa.string())


@record
class NoTargetAtAll(FewTargets):
    """For a live batch whose single rows may well have no label. If none has one, the loss is NaN."""

    def offenders(self, columns: Columns) -> Indices:
        has_target = (columns[self.column].values != self.ignore).any()
        return NO_ITEMS if has_target else super().offenders(columns)


def learns_end(labels: Column, ids: TokenColumn) -> bool:
    return any(np.count_nonzero(labels.values == end) for end in ids.ends)


def end_tokens(columns: Columns, ids: TokenColumn) -> tuple[bool, int]:
    """Whether any end token is a label, and else how many attended ones follow a token that is."""
    labels = ids.labels
    assert labels is not None
    if learns_end(columns[labels.name], ids):
        return True, 0
    rows = Aligned(columns, [ids.name, labels.name, *filter(None, [ids.mask])])
    ends = np.flatnonzero(np.isin(rows.values[ids.name], ids.ends))
    if ids.mask:
        ends = ends[rows.values[ids.mask][ends] != 0]
    # The end of a prompt is rightly not learned, so only those count that close a learned text.
    label_before = ends - 1 - labels.shift
    label_before = label_before[label_before >= rows.offsets[rows.rows_of(ends)]]
    return False, int(np.count_nonzero(rows.values[labels.name][label_before] != labels.ignore))


def bind(column: Binding) -> None:
    if not (spec := column.spec.labels_of):
        return
    labels = LabelColumn.of(column.shape.name, spec)
    if spec.column:
        ids = follow(column, "labels_of", spec.column)
    elif is_list_of_numbers(column.shape):
        ids = column.tokens[labels.name]
    else:
        ids = None
        if column.has_values:
            column.wrong_type("`labels_of` needs a list of numbers")
    if ids is None:
        return
    common = {"ids": ids.name, "mask": ids.mask, "ignore": labels.ignore}
    padding = None if ids.mask else ids.mere_padding
    placed = common | {"shift": labels.shift, "padding": padding, "known_labels": column.known_ids()}
    if labels.kind == "causal":
        token = f"{labels.shift} further on" if labels.shift else "at its place"
        words = f"{labels.ignore}, or the id {token} in {ids.name}"
        column.add(WrongLabel, "label_mismatch", 1, words, known_ids=ids.known, **placed)
    if ids.mask or padding is not None:
        words = f"{labels.ignore} " + (
            f"where {ids.mask} is 0" if ids.mask else f"on the padding id {padding}"
        )
        column.add(LossOnPadding, "loss_on_padding", 1, words, **placed)
    if least := max(labels.min_targets, labels.name in column.without_targets):
        drops_first = labels.kind == "causal" and not labels.shift
        words = f"at least {least} to learn, not counting {labels.ignore}" + " or the first" * drops_first
        column.add(FewTargets, "no_targets", 0, words, least=least, drops_first=drops_first, **common)
