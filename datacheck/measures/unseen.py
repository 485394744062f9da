"""How many ids stand for raw values that the mapping lacks. They turn wrong once it gains those values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from datacheck.columns.column import Column
from datacheck.columns.shape import Shape, number_type
from datacheck.measures.gates import Average
from datacheck.measures.values import present_values
from datacheck.records import record
from datacheck.rules.backend import Backend
from datacheck.schema.declaration import Declaration


def unseen_key(column: str) -> str:
    return f"unseen:{column}"


@record
class UnseenIds:
    column: str
    ids: range

    @property
    def key(self) -> str:
        return unseen_key(self.column)

    def take(self, column: Column, backend: Backend) -> Average:
        ids = present_values(column)
        is_unseen = (ids >= self.ids.start) & (ids < self.ids.stop)
        return Average(Fraction(int(np.count_nonzero(is_unseen))), len(ids))


def unseen_measures(declarations: Sequence[Declaration], shapes: Mapping[str, Shape]) -> Iterator[UnseenIds]:
    for name, shape in shapes.items():
        spec = declarations[0].column(name)
        categories = declarations[0].categories_of(name) if spec and spec.encodes else None
        if categories and categories.unseen and number_type(shape.type) is not None:
            yield UnseenIds(name, categories.unseen)
