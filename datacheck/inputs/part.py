"""The one thing that every input becomes. What is particular to a way in ends here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array, Columns, Indices
from datacheck.columns.shape import Shape
from datacheck.findings import Reason, Severity
from datacheck.plan.plan import Plan
from datacheck.records import record
from datacheck.screen.base import GateQuestion, Outcome, Screen


@record
class Fault:
    """A violation that shows while a part's rows are taken apart, such as offsets that cannot be followed."""

    column: str
    reason: Reason
    declared: str
    rows: Indices
    values: Sequence[object]  # of the first few rows at least
    severity: Severity = "error"
    hint: str = ""

    @classmethod
    def of_count(cls, column: str, declared: str, found: int, row: int = 0, **more: Any) -> Fault:
        return cls(column, "length_mismatch", declared, np.array([max(row, 0)]), [found], **more)


@record
class Batch:
    """Some consecutive rows of a part, or the screen's candidates among them."""

    rows: range  # their numbers in the part
    columns: Columns  # those that were asked for
    whole_rows: Callable[[Indices], pa.RecordBatch] | None = None  # some of the rows with all their columns
    faults: Sequence[Fault] = ()
    is_intact: bool = True  # if not, a column may be missing or have another number of rows
    picked: Indices | None = None  # the numbers of the candidates, if it holds only those
    unread_bytes: Callable[[Indices], Array] | None = None  # what `whole_rows` would add to each of some rows

    @property
    def size(self) -> int:
        return len(self.rows if self.picked is None else self.picked)

    def numbers(self, places: Indices) -> Indices:
        """In the part, of the rows at these places in the batch."""
        return places + self.rows.start if self.picked is None else self.picked[places]


class PartScreen(Protocol):
    """Clears columns without the judge. It serves all parts of one layout, from several threads."""

    def screen(self, part: Any, group: int, skip: Mapping[str, str]) -> Outcome:
        """`skip` has the columns that the judge needs in any case, and why."""
        ...

    def batches(
        self,
        part: Any,
        group: int,
        shapes: Collection[Shape],
        outcome: Outcome,
        *,
        every_row: bool,
        keeps_rows: bool,
    ) -> Iterator[Batch]:
        """As `Part.batches`. Without `every_row`, it may leave out the rows that are not candidates.

        `keeps_rows` says that whole rows are likely to be asked for.
        """
        ...


class Part(ABC):
    """A name, the types of its columns, and its rows in groups that can be checked apart."""

    name: str | None = None  # of its file
    schema: pa.Schema
    unstored: Collection[str] = ()  # the columns that come from a partition's folder
    group_rows: Sequence[int]
    rows: int

    @abstractmethod
    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        """These columns of one group, in batches that fit in memory."""

    def is_read_by_field(self, group: int) -> bool:
        """Whether it is quicker to read this group one top-level field at a time."""
        return False

    def field_by_field(self, group: int, shapes: Collection[Shape]) -> Iterator[Columns]:
        """Batches with the columns of one top-level field, then with those of the next."""
        raise NotImplementedError

    def screen_for(
        self, plan: Plan, pages: Screen | None, questions: Mapping[str, GateQuestion]
    ) -> PartScreen | None:
        """For this part and all others with the same columns. `pages` is the run's page screen."""
        return None

    def fetching(self, group: int, shapes: Collection[Shape]) -> AbstractContextManager[Part]:
        """The same part, for a caller that is about to read these columns of a group."""
        return nullcontext(self)

    @property
    def filled_groups(self) -> Iterable[int]:
        return [group for group, rows in enumerate(self.group_rows) if rows]

    def all_batches(self, shapes: Collection[Shape]) -> Iterator[Batch]:
        return (batch for group in self.filled_groups for batch in self.batches(group, shapes))


def with_constants(stored: pa.Schema, constants: Mapping[str, pa.Scalar]) -> pa.Schema:
    added = [pa.field(key, value.type) for key, value in constants.items()]
    return pa.schema([*stored, *added]) if added else stored
