"""A Parquet file as a part. It also offers its pages to the screen."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import accumulate

import pyarrow as pa

from datacheck.columns.arrow import columns_of, take_rows
from datacheck.columns.column import Indices
from datacheck.columns.shape import Shape
from datacheck.inputs.discovery import DataFile
from datacheck.inputs.part import Batch, Part, PartScreen
from datacheck.parquet.decoder import ParquetDecoder, RowPicker
from datacheck.plan.plan import Plan
from datacheck.screen.base import Left, Outcome, Screen, Target
from datacheck.storage.partitions import typed

_LONGEST_REST = 16  # row groups


class ParquetPart(Part):
    """Its columns are the file's own, followed by those of its partition."""

    def __init__(self, found: DataFile, file: ParquetDecoder, is_text: Callable[[str], bool]) -> None:
        """`is_text` says of a partition column whether it is declared to hold text."""
        self.name, self.file, self.group_rows, self.rows = found.name, file, file.group_rows, file.rows
        self.constants = {
            key: typed(text, as_text=is_text(key)) for key, text in found.partition if key not in file.names
        }
        self.unstored = tuple(self.constants)
        added = [pa.field(key, value.type) for key, value in self.constants.items()]
        self.schema = pa.schema([*file.schema, *added]) if added else file.schema
        self.has_idle_threads = False  # whether pyarrow may spread the columns of a large group over threads
        self._first_rows = list(accumulate(file.group_rows, initial=0))

    def screen_for(self, plan: Plan, pages: Screen | None) -> PartScreen | None:
        return _PageScreen(plan, self.file, pages) if pages else None

    @contextmanager
    def fetching(self, group: int, shapes: Collection[Shape]) -> Iterator[ParquetPart]:
        with self.file.fetching(group, self._stored_fields(shapes)) as file:
            view = copy.copy(self)
            view.file = file
            yield view

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        file, decoded = self.file, self._stored_fields(shapes)
        others = sorted(set(range(len(file.schema))) - set(decoded))
        threads = self.has_idle_threads and file.group_rows[group] > 4 * file.batch_rows(group)
        # The other columns are decoded only if a row has to be set aside.
        picker = RowPicker(file.batches(group, others, threads=threads))

        def whole_rows(batch: pa.RecordBatch, start: int, rows: Indices) -> pa.RecordBatch:
            fields = dict(zip(decoded, take_rows(batch, rows).columns, strict=True))
            if others:
                fields |= zip(others, picker.take(rows + start).columns, strict=True)
            arrays = [self._field(fields, len(rows), index) for index in range(len(self.schema))]
            return pa.record_batch(arrays, schema=self.schema)

        start = 0
        for batch in file.batches(group, decoded, threads=threads):
            fields, first = dict(zip(decoded, batch.columns, strict=True)), self._first_rows[group] + start
            columns = columns_of(partial(self._field, fields, len(batch)), shapes)
            yield Batch(range(first, first + len(batch)), columns, partial(whole_rows, batch, start))
            start += len(batch)

    def _stored_fields(self, shapes: Collection[Shape]) -> list[int]:
        stored = len(self.file.names)
        return sorted({shape.field for shape in shapes if shape.field < stored})

    def _field(self, decoded: Mapping[int, pa.Array], rows: int, index: int) -> pa.Array:
        if index in decoded:
            return decoded[index]
        return pa.repeat(self.constants[self.schema.field(index).name], rows)


class _PageScreen:
    def __init__(self, plan: Plan, file: ParquetDecoder, pages: Screen) -> None:
        rules_of = plan.rules_by_column()
        self._unscreened: dict[str, str] = {}
        targets = []
        for name in plan.columns:
            shape = plan.shapes[name]
            if name in plan.unstored:
                self._unscreened[name] = Left.PARTITION
            elif shape.path or name in plan.keyed or len(file.leaves[shape.field]) != 1:
                self._unscreened[name] = Left.STRUCT
            else:
                leaf, type = file.leaves[shape.field].start, file.schema.field(shape.field).type
                targets.append(Target(name, leaf, type, tuple(rules_of.get(name, ()))))
        self._pages = pages.prepare(file.footer.schema, targets) if targets else None
        self._rests: dict[str, tuple[int, int]] = {}  # row groups that a column still sits out, of how many

    def screen(self, part: ParquetPart, group: int, skip: Mapping[str, str]) -> Outcome:
        skipped = {**self._unscreened, **skip}
        for name, (remaining, rest) in list(self._rests.items()):
            if remaining:
                self._rests[name] = remaining - 1, rest
                skipped.setdefault(name, Left.RECENTLY_DIRTY)
        file = part.file
        outcome = self._pages.screen(file.source, file.footer, group, skipped) if self._pages else Outcome()
        for name in outcome.cleared.keys() & list(self._rests):
            self._rests.pop(name, None)
        return Outcome(outcome.cleared, skipped | outcome.left)

    def found_dirty(self, name: str) -> None:
        """Screening and then decoding costs more than decoding, so a column that stays dirty sits out."""
        if name not in self._rests:
            self._rests[name] = 0, 0
        elif not self._rests[name][0]:
            rest = min(2 * self._rests[name][1] + 1, _LONGEST_REST)
            self._rests[name] = rest, rest
