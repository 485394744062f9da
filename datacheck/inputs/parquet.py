"""A Parquet file as a part. It also offers its pages to the screen."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

import pyarrow as pa

from datacheck.columns.arrow import flatten
from datacheck.columns.column import Columns
from datacheck.columns.shape import Shape
from datacheck.inputs.pages import PageScreen
from datacheck.inputs.part import Batch, Part, PartScreen, with_constants
from datacheck.inputs.row_group import RowGroup, stored_fields
from datacheck.parquet.decoder import ParquetDecoder, decoding
from datacheck.plan.plan import Plan
from datacheck.screen.base import GateQuestion, Screen

_ROWS_WORTH_A_READER = 1 << 15


class ParquetPart(Part):
    """Its columns are the file's own, followed by those of its partition."""

    def __init__(self, name: str, file: ParquetDecoder, constants: Mapping[str, pa.Scalar]) -> None:
        """`constants` are the values of its partition."""
        self.name, self.file, self.group_rows, self.rows = name, file, file.group_rows, file.rows
        self.constants, self.unstored = constants, tuple(constants)
        self.schema = with_constants(file.schema, constants)
        self.has_idle_threads = False  # whether pyarrow may spread the columns of a large group over threads
        self._first_rows = list(accumulate(file.group_rows, initial=0))

    def screen_for(
        self, plan: Plan, pages: Screen | None, questions: Mapping[str, GateQuestion]
    ) -> PartScreen | None:
        return PageScreen(plan, self.file, pages, questions) if pages else None

    @contextmanager
    def fetching(self, group: int, shapes: Collection[Shape]) -> Iterator[ParquetPart]:
        with self.file.fetching(group, stored_fields(self.file, shapes)) as file:
            view = copy.copy(self)
            view.file = file
            yield view

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        return self.row_group(group).batches(shapes)

    def is_read_by_field(self, group: int) -> bool:
        return self.group_rows[group] >= min(_ROWS_WORTH_A_READER, 4 * self.file.batch_rows(group))

    def field_by_field(self, group: int, shapes: Collection[Shape]) -> Iterator[Columns]:
        by_field: dict[int, list[Shape]] = {}
        for shape in shapes:
            by_field.setdefault(shape.field, []).append(shape)
        for own, batches in zip(by_field.values(), self.file.field_by_field(group, [*by_field]), strict=True):
            for batch in batches:
                with decoding(self.file.source):
                    columns = {shape.name: flatten(batch.column(0), shape.path) for shape in own}
                yield columns

    def row_group(self, number: int) -> RowGroup:
        rows = range(self._first_rows[number], self._first_rows[number + 1])
        return RowGroup(self.file, number, rows, self.schema, self.constants, self.has_idle_threads)
