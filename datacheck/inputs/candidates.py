"""Giving the judge only the rows that it needs of a screened row group, cut out of their pages."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from datacheck.columns.column import Indices
from datacheck.columns.shape import Shape
from datacheck.inputs.part import Batch
from datacheck.inputs.row_group import Fields, RowGroup, TakeOthers, stored_fields
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.screen.base import Outcome
from datacheck.screen.cut import cut_rows
from datacheck.screen.host import rows_worth_cutting

# Screens some top-level fields of a row group without rules, and gives their `Outcome.trails`.
Walk = Callable[[ParquetDecoder, int, Collection[int]], dict[int, Any]]


def screened_batches(
    group: RowGroup,
    shapes: Collection[Shape],
    outcome: Outcome,
    walk: Walk,
    every_row: bool,
    keeps_rows: bool,
) -> Iterator[Batch]:
    """As `PartScreen.batches`."""
    with ExitStack() as fetched:
        cut, read = _GroupCut(group, outcome, walk, fetched), stored_fields(group.file, shapes)
        if not every_row and len(rows := outcome.candidates) <= rows_worth_cutting(len(group.rows)):
            wanted = sorted({*read, *cut.walked_fields()}) if keeps_rows else read
            if fields := cut.take(wanted, rows):
                yield from _candidate_batches(group, shapes, rows, fields, cut)
                return
        yield from group.batches(shapes, _OtherFields(group, read, cut).take)


def _candidate_batches(
    group: RowGroup, shapes: Collection[Shape], rows: Indices, fields: Fields, cut: _GroupCut
) -> Iterator[Batch]:
    others, numbers = _OtherFields(group, fields, cut), rows + group.rows.start
    if len(fields) == len(group.file.names) or len(rows) == 1:
        yield group.batch(shapes, fields, others.take, group.rows, numbers)
        return
    # The other fields may be of any size, so no more of their rows are held than a decoded batch has.
    step = group.file.batch_rows(group.number)
    for start in range(0, len(rows), step):
        piece = {index: array[start : start + step] for index, array in fields.items()}
        yield group.batch(shapes, piece, others.take, group.rows, numbers[start : start + step])


class _GroupCut:
    """Cuts rows out of the fields whose pages a screen has walked."""

    def __init__(self, group: RowGroup, outcome: Outcome, walk: Walk, fetched: ExitStack) -> None:
        self._file, self._group, self._walk, self._fetched = group.file, group.number, walk, fetched
        self._trails = dict(outcome.trails)

    def walked_fields(self) -> set[int]:
        is_walked = self._trails.__contains__
        return {field for field, leaves in enumerate(self._file.leaves) if all(map(is_walked, leaves))}

    def walk(self, fields: Collection[int]) -> list[int]:
        """Returns those of the fields that can be cut."""
        walked = self.walked_fields()
        if new := sorted(set(fields) - walked):
            self._file = self._fetched.enter_context(self._file.fetching(self._group, new))
            self._trails |= self._walk(self._file, self._group, new)
            walked = self.walked_fields()
        return sorted(walked.intersection(fields))

    def take(self, fields: Sequence[int], rows: Indices) -> Fields | None:
        """Both ascend. None if these rows have to be decoded after all."""
        if not fields or len(self.walk(fields)) < len(fields):
            return None
        file = self._file
        leaves = [leaf for field in fields for leaf in file.leaves[field]]
        batch = cut_rows(file.source, file.footer, self._trails, leaves, rows, 2 * file.memory.batch_bytes)
        types = file.schema.types
        if batch is None or batch.schema.types != [types[field] for field in fields]:
            return None
        return dict(zip(fields, batch.columns, strict=True))


class _OtherFields:
    """The fields that the judge does not read, of the rows that it sets aside.

    A field is cut only if pyarrow is sure to decode all of it. The rest are decoded just as without a screen,
    so damage in them is reported in the same way.
    """

    def __init__(self, group: RowGroup, at_hand: Collection[int], cut: _GroupCut) -> None:
        self._group, self._cut = group, cut
        self._undecided = group.fields_besides(at_hand)
        self._to_cut: list[int] = []
        self._decoded: list[TakeOthers] = []

    def take(self, rows: Indices, among: int) -> Fields:
        are_few = len(rows) <= rows_worth_cutting(among)
        if fields := self._undecided:
            self._undecided, self._to_cut = [], self._cut.walk(fields) if are_few else []
            self._decoded.append(self._group.picking(sorted(set(fields).difference(self._to_cut))))
        taken = (self._cut.take(self._to_cut, rows) if are_few else None) or {}
        if self._to_cut and not taken:
            self._decoded.append(self._group.picking(self._to_cut))
            self._to_cut = []
        for take in self._decoded:
            taken |= take(rows, among)
        return taken
