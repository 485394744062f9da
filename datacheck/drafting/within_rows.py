"""Which of `sorted`, `unique_elements` and `disjoint_from` hold in every row, and not by chance.

The rules themselves strike candidates out. A candidate also counts the offenders that elements drawn at
random would have had, and is drafted only if those are many.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Column, Columns
from datacheck.columns.lists import sum_lists
from datacheck.columns.shape import Shape, is_text
from datacheck.drafting.observed import Observed
from datacheck.rules.elements import Disjoint, ElementRule, Sorted, UniqueElements
from datacheck.rules.padding import is_padding

_OFFENDERS_BY_CHANCE = 20  # Where so many are expected, none occurs once in 500 million times.
_OFFENDERS_TO_SUGGEST = 2  # and with so many, once in seven times
_FEWEST_ROWS, _FEWEST_VALUES = 50, 20
_SAMPLE = 1 << 13  # values of a batch, to tell how often two are equal
_MOST_PAIRS = 64  # of columns, since each costs a pass over the data


class _Sample:
    """Of one column of a batch, without its nulls and padding."""

    def __init__(self, column: Column, padding: int | None) -> None:
        is_real = np.ones(len(column.values), bool) if padding is None else ~is_padding(column, padding)
        if column.valid[-1] is not None:
            is_real &= column.valid[-1]
        self.lengths = sum_lists(is_real, column.offsets[-1]) if column.depth else is_real.astype(np.int64)
        is_of_texts = not isinstance(column.values, np.ndarray) and is_text(column.values.type)
        values = column.values.take(np.flatnonzero(is_real)[:_SAMPLE])
        if not isinstance(values, np.ndarray) and pa.types.is_temporal(values.type):
            values = values.view(f"int{values.type.bit_width}")
        self.counts = Counter(values.tolist())
        # Masks and positions are in order too, but they have no more values than a list has places.
        fewest = max(_FEWEST_VALUES, min(self.lengths.max(initial=0), _SAMPLE // 2))
        self.is_varied = len(self.counts) > (1 if is_of_texts else fewest)

    def chance_of_equal(self, other: _Sample) -> float:
        own = int(other is self)  # A value is not paired with itself.
        equal = sum(count * (other.counts[value] - own) for value, count in self.counts.items())
        return equal / max(1, self.counts.total() * (other.counts.total() - own))


@dataclass
class Candidate:
    column: str
    key: str
    value: Any
    padding: int | None
    rows: int = 0  # that could have broken it
    offenders_by_chance: float = 0

    @property
    def is_telling(self) -> bool:
        return self.rows >= _FEWEST_ROWS and self.offenders_by_chance >= _OFFENDERS_BY_CHANCE

    @property
    def is_likely(self) -> bool:
        return self.rows >= _FEWEST_ROWS and self.offenders_by_chance >= _OFFENDERS_TO_SUGGEST

    def rule(self, shapes: Mapping[str, Shape], padding: int | None) -> ElementRule | None:
        """None if it does not fit these types."""
        if not (own := shapes.get(self.column)) or not own.depth or not (kind := _kind(own)):
            return None
        if self.key == "sorted":
            return Sorted(
                own.name, "unsorted", "error", own.depth, own.type, padding, self.value == "descending"
            )
        if kind == "quantities":
            return None
        if self.key == "unique_elements":
            return UniqueElements(own.name, "repeated_element", "error", own.depth, own.type, padding)
        if not (other := shapes.get(self.value)) or _kind(other) != kind or own.depth > 1 or other.depth > 1:
            return None
        return Disjoint(
            own.name, "shared_element", "error", 1, own.type, padding, other.name, other.type, None
        )

    def weigh(self, own: _Sample, other: _Sample) -> None:
        if not own.is_varied:
            return
        if self.key == "disjoint_from":
            pairs, chance = own.lengths * other.lengths, own.chance_of_equal(other)
        elif self.key == "unique_elements":
            pairs, chance = own.lengths * (own.lengths - 1) // 2, own.chance_of_equal(own)
        else:
            pairs, chance = np.maximum(own.lengths - 1, 0), (1 - own.chance_of_equal(own)) / 2
        self.rows += int(np.count_nonzero(pairs))
        self.offenders_by_chance += chance * int(pairs.sum())


def _kind(shape: Shape) -> str | None:
    if pa.types.is_integer(shape.type):
        return "integers"
    if pa.types.is_floating(shape.type) or pa.types.is_timestamp(shape.type) or pa.types.is_date(shape.type):
        return "quantities"
    return "texts" if is_text(shape.type) else None


@dataclass
class WithinRows:
    """The candidates that no row has contradicted yet. Each is tried with every likely padding."""

    candidates: list[Candidate] = field(default_factory=list)
    _has_begun: bool = False

    def add(self, columns: Columns, shapes: Mapping[str, Shape], seen: Mapping[str, Observed]) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.candidates = [each for each in _candidates(shapes, seen) if each.rule(shapes, None)]
        samples: dict[tuple[str, int | None], _Sample] = {}
        verdicts: dict[ElementRule, bool] = {}

        def sample(name: str, padding: int | None) -> _Sample:
            if (name, padding) not in samples:
                samples[name, padding] = _Sample(columns[name], padding)
            return samples[name, padding]

        def holds(candidate: Candidate) -> bool:
            name, padding = candidate.column, candidate.padding
            if padding not in _paddings(seen[name]):
                return False
            if name not in columns or (candidate.key == "disjoint_from" and candidate.value not in columns):
                return True  # A rule does not apply where an optional column is absent.
            if name not in shapes:
                return False
            if pa.types.is_null(shapes[name].type):
                return True
            if padding is not None and not (
                _kind(shapes[name]) == "integers" and (columns[name].values == padding).any()
            ):
                padding = None  # so that the candidates share one verdict
            if (rule := candidate.rule(shapes, padding)) is None:
                return False
            if rule not in verdicts:
                verdicts[rule] = not len(rule.offenders(columns))
            if verdicts[rule] and not candidate.is_telling:
                own = sample(name, padding)
                candidate.weigh(own, sample(rule.other, None) if isinstance(rule, Disjoint) else own)
            return verdicts[rule]

        self.candidates = list(filter(holds, self.candidates))

    def keys_for(
        self, name: str, padding: int | None, usable: Collection[str], *, are_sure: bool = True
    ) -> dict[str, Any]:
        """`usable` are the columns that may be named. Without `are_sure`, likely keys count too."""
        own = [each for each in self.candidates if (each.column, each.padding) == (name, padding)]
        keys: dict[str, Any] = {}
        for each in own:
            is_meant = each.is_telling if are_sure else each.is_likely
            if is_meant and (each.key != "disjoint_from" or each.value in usable):
                keys.setdefault(each.key, each.value)
        if sum(each.key == "sorted" for each in own) > 1:  # Each list repeats one value.
            keys.pop("sorted", None)
        return keys


def _paddings(seen: Observed) -> list[int | None]:
    return [None, *dict.fromkeys(each.id for each in seen.paddings.candidates)]


def _candidates(shapes: Mapping[str, Shape], seen: Mapping[str, Observed]) -> Iterator[Candidate]:
    lists = [name for name, shape in shapes.items() if shape.depth]
    own = ("sorted", "ascending"), ("sorted", "descending"), ("unique_elements", True)
    keys = [(name, key, value) for name in lists for key, value in own]
    scalars = [name for name in shapes if name not in lists]
    # Two lists are tried once, with the key on the later one.
    pairs = [(name, other) for name in lists for other in scalars]
    pairs += [(name, other) for at, name in enumerate(lists) for other in lists[:at]]
    alike = (pair for pair in pairs if {_kind(shapes[name]) for name in pair} in ({"integers"}, {"texts"}))
    keys += [(name, "disjoint_from", other) for name, other in islice(alike, _MOST_PAIRS)]
    for name, key, value in keys:
        yield from (Candidate(name, key, value, padding) for padding in _paddings(seen[name]))
