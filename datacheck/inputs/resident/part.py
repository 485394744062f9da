"""A frame on a GPU as a part. Its screen runs the rules there, and the judge gets only the suspect rows."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import cache

import numpy as np
import pyarrow as pa

from datacheck.columns.arrow import flatten
from datacheck.columns.column import Column, Indices
from datacheck.columns.shape import Shape
from datacheck.gpu import open_backend, shared_backend
from datacheck.gpu.probes import compares_by_bits
from datacheck.gpu.suspects import SuspectFinder
from datacheck.gpu.transfer import TooLarge
from datacheck.inputs.part import Batch, Part, PartScreen
from datacheck.inputs.resident.arrays import can_be_flattened
from datacheck.inputs.resident.division import Copied, Division, Reach, ResidentOutcome, among_cleared
from datacheck.inputs.resident.frames import ResidentFrame
from datacheck.lazy import cached_property
from datacheck.parquet.decoder import rows_in_a_batch
from datacheck.plan.plan import Plan
from datacheck.screen.base import GateQuestion, Left, Outcome, Screen

GROUP_BYTES = 1 << 30  # A group costs the host about as long as this costs the device.


class ResidentPart(Part):
    """A column that is not `needed` is never read, and has the null type."""

    def __init__(
        self, frame: ResidentFrame, needed: Sequence[bool], keys: Collection[str], gpu_memory: int | None
    ) -> None:
        """`keys` are the columns of `unique` and `disjoint`."""
        self.frame, self.rows, self._needed, self.keys = frame, frame.rows, needed, keys
        self.schema = pa.schema(
            (name, field.type if is_needed else pa.null())
            for name, field, is_needed in zip(frame.names, frame.fields, needed, strict=True)
        )
        self.backend = (
            shared_backend() if gpu_memory is None else open_backend(gpu_memory, tries_a_device=False)
        )
        self.copied: dict[str, str] = {}  # the columns of which more than suspect rows came to the host

        arrays = [field.array for field, is_needed in zip(frame.fields, needed, strict=True) if is_needed]
        self.device = arrays[0].buffers.index
        size = max(sum(array.usual_bytes for array in arrays), 1)
        self.batch_rows = rows_in_a_batch(self.rows, size)
        self._group_by(max(self.rows * GROUP_BYTES // size, 1))

    def _group_by(self, rows: int) -> None:
        self.groups = _pieces(range(self.rows), rows)
        self.group_rows = list(map(len, self.groups))

    def screen_for(
        self, plan: Plan, pages: Screen | None, questions: Mapping[str, GateQuestion]
    ) -> PartScreen:
        return _FrameScreen(self, plan, questions)

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        """For the search for keys and the sample of tokens. The scan asks the screen instead."""
        for shape in shapes:
            self.copied.setdefault(shape.name, Copied.KEY if shape.name in self.keys else Copied.SAMPLE)
        for rows in _pieces(self.groups[group], self.batch_rows):
            yield Batch(rows, _FetchedColumns(shapes, self.fetcher(rows)))

    def in_small_groups(self) -> ResidentPart:
        """The same part with a group for each batch, so that a sample is spread over all of it."""
        part = copy(self)
        part._group_by(self.batch_rows)
        return part

    def expect_split(self) -> None:
        if not self.frame.splits_on_device:
            self.copied |= dict.fromkeys(self.frame.names, Copied.SPLIT)

    def fetcher(self, rows: Indices | range) -> Callable[[Shape], Column]:
        """Brings these rows of a column to the host. The fields of one struct come once."""
        field = cache(lambda at: self.frame.fields[at].take(rows))
        return lambda shape: flatten(field(shape.field), shape.path)

    def whole_rows(self, rows: Indices) -> pa.RecordBatch:
        return self.frame.take(rows, self._needed)


def _pieces(rows: range, step: int) -> list[range]:
    return [rows[start : start + step] for start in range(0, len(rows), step)]


class _FetchedColumns(Mapping[str, Column]):
    """A reader that passes over a batch costs no copy."""

    def __init__(self, shapes: Collection[Shape], fetch: Callable[[Shape], Column]) -> None:
        self._shapes, self._fetch = {shape.name: shape for shape in shapes}, cache(fetch)

    def __getitem__(self, name: str) -> Column:
        return self._fetch(self._shapes[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


class _FrameScreen:
    def __init__(self, part: ResidentPart, plan: Plan, questions: Mapping[str, GateQuestion]) -> None:
        self._part, self._shapes = part, plan.shapes
        self._division = division = Division(plan, self._reach)
        self._read = {name for rule in division.on_device for name in rule.reads}
        self._read |= {name for name in division.screened if plan.shapes[name].depth}
        self._stored_for = plan.stored_for
        self._whole = dict.fromkeys(questions, Left.MEASURED) | dict.fromkeys(part.keys, Copied.KEY)
        self._one_at_a_time = (
            threading.Lock()
        )  # A group fills the device, and its flattened form takes memory.

    @cached_property
    def _finder(self) -> SuspectFinder:
        return SuspectFinder(self._part.backend, self._part.device, self._division.on_device)

    def _reach(self, name: str) -> Reach:
        shape = self._shapes[name]
        if not can_be_flattened(self._part.schema.field(shape.field).type, shape.path):
            return Reach.NOTHING
        return Reach.VALUES if compares_by_bits(shape.type) else Reach.STRUCTURE

    def screen(self, part: ResidentPart, group: int, skip: Mapping[str, str]) -> Outcome:
        rows = part.groups[group]
        with self._one_at_a_time:
            sizes, suspects = self._find(rows)
        sizes = {name: sizes.get(name, len(rows)) for name in self._division.screened}
        outcome = self._division.outcome(sizes, suspects)
        needed = {name: why for name, why in {**self._whole, **skip}.items() if name in self._shapes}
        whole = {shape.name: why for name, why in needed.items() for shape in self._stored_for([name])}
        outcome.whole = {**whole, **outcome.whole}
        return outcome

    def _find(self, rows: range) -> tuple[dict[str, int], dict[str, Indices]]:
        """The number of values in each column that is read, and the numbers of its suspect rows."""
        try:
            columns, sizes = {}, {}
            for shape in map(self._shapes.__getitem__, self._read):
                field = self._part.frame.fields[shape.field]
                columns[shape.name], sizes[shape.name] = field.flatten(shape.path, rows)
            suspects, _ = self._finder.rows(columns)
            return sizes, {name: own + rows.start for name, own in suspects.items()}
        except TooLarge:
            if len(rows) < 2:
                raise
        columns.clear()
        (sizes, suspects), (later_sizes, later) = map(self._find, _pieces(rows, (len(rows) + 1) // 2))
        for name, own in later.items():
            suspects[name] = np.append(suspects[name], own) if name in suspects else own
        return {name: size + later_sizes[name] for name, size in sizes.items()}, suspects

    def batches(
        self,
        part: ResidentPart,
        group: int,
        shapes: Collection[Shape],
        outcome: Outcome,
        *,
        every_row: bool,
        keeps_rows: bool,
    ) -> Iterator[Batch]:
        assert isinstance(outcome, ResidentOutcome)
        rows, step = part.groups[group], part.batch_rows
        if every_row:
            return (_with_whole_columns(part, piece, shapes, outcome) for piece in _pieces(rows, step))
        pieces = np.split(outcome.rows, range(step, len(outcome.rows), step))
        return (_of_suspects(part, rows, picked, shapes) for picked in pieces)


def _of_suspects(part: ResidentPart, rows: range, picked: Indices, shapes: Collection[Shape]) -> Batch:
    fetch = part.fetcher(picked)
    columns = {shape.name: fetch(shape) for shape in shapes}
    return Batch(rows, columns, lambda places: part.whole_rows(picked[places]), picked=picked)


def _with_whole_columns(
    part: ResidentPart, rows: range, shapes: Collection[Shape], outcome: ResidentOutcome
) -> Batch:
    picked = outcome.rows[slice(*np.searchsorted(outcome.rows, [rows.start, rows.stop]))]
    fetch_all, fetch_picked = part.fetcher(rows), part.fetcher(picked)
    columns = {}
    for shape in shapes:
        if why := outcome.whole.get(shape.name):
            part.copied[shape.name], columns[shape.name] = why, fetch_all(shape)
        else:
            columns[shape.name] = among_cleared(fetch_picked(shape), picked - rows.start, len(rows))
    return Batch(rows, columns, lambda places: part.whole_rows(places + rows.start))
