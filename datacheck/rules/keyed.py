"""Tables whose rows each store a whole KeyedJaggedTensor: ids and bag lengths, key after key.

Each key is unpacked into a column of its own, `values.key`, a list of bags that any rule can be declared on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.column import Array, Column, Columns, Indices
from datacheck.columns.lists import elements_of, runs_of, sum_lists
from datacheck.columns.shape import Shape, is_text
from datacheck.findings import Severity
from datacheck.records import record
from datacheck.rules.conditions import Condition
from datacheck.schema.spec import KeyedSpec


@record
class KeyedStore:
    values: str
    spec: KeyedSpec

    @property
    def bags(self) -> str:
        """The column that says where bags end."""
        return self.spec.lengths or self.spec.offsets or ""

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.values, self.spec.lengths, self.spec.offsets, self.spec.names]))

    def fits(self, shapes: Mapping[str, Shape]) -> bool:
        integers = [name for name in self.reads if name != self.spec.names]
        return all(name in shapes and shapes[name].depth == 1 for name in self.reads) and all(
            pa.types.is_integer(shapes[name].type) if name in integers else is_text(shapes[name].type)
            for name in self.reads
        )

    def shapes(self, values: Shape) -> Iterator[Shape]:
        return (replace(values, name=f"{self.values}.{key}", depth=2) for key in self.spec.keys or ())

    def rule(self, severity: Severity) -> Condition:
        has_both = self.spec.lengths and self.spec.offsets
        words = "each key once, and as many bags for each" + (
            ", by lengths and by offsets" if has_both else ""
        )
        return Condition(self.bags, "length_mismatch", severity, 0, words, self.reads, self._disarranged)

    def _disarranged(self, columns: Columns) -> Indices:
        """Rows that lack a key or repeat one, or whose bags cannot be shared out evenly among the keys."""
        is_present = np.ones(columns[self.values].rows, bool)
        for name in self.reads:
            if (valid := columns[name].valid[0]) is not None:
                is_present &= valid
        return np.flatnonzero(is_present & ~self._arrange(columns).is_arranged)

    def unpack(self, columns: Columns) -> dict[str, Column]:
        """A row that other rules condemn is left without bags, so that its lengths are never followed."""
        values, rows = columns[self.values], self._arrange(columns)
        sizes = np.diff(values.offsets[0])
        lengths = np.clip(rows.lengths, -1, int(sizes.max(initial=0)) + 1)
        is_sound = rows.is_arranged & (sum_lists(lengths, rows.bounds) == sizes)
        is_sound &= sum_lists(lengths < 0, rows.bounds) == 0
        stride = np.where(is_sound, np.diff(rows.bounds) // np.maximum(rows.key_counts, 1), 0)
        totals = np.append(0, np.cumsum(lengths))
        to_values = np.repeat(values.offsets[0][:-1] - totals[rows.bounds[:-1]], stride)

        unpacked = {}
        for key, place in rows.places.items():
            bags, by_row = runs_of(rows.bounds[:-1] + place * stride, stride)
            items, by_bag = runs_of(totals[bags] + to_values, lengths[bags])
            valid = None if values.valid[1] is None else values.valid[1][items]
            unpacked[f"{self.values}.{key}"] = Column(
                (by_row, by_bag), (is_sound, None, valid), values.values[items]
            )
        return unpacked

    def _arrange(self, columns: Columns) -> _Rows:
        spec, keys, count = self.spec, self.spec.keys or (), columns[self.values].rows
        forms = [_lengths(columns[spec.lengths])] if spec.lengths else []
        forms += [_lengths_between(columns[spec.offsets])] if spec.offsets else []
        (lengths, bounds), is_arranged = forms[0], np.ones(count, bool)
        for other, other_bounds in forms[1:]:
            is_arranged = np.diff(bounds) == np.diff(other_bounds)
            alike = np.flatnonzero(is_arranged)
            (ours, by_row), (theirs, _) = elements_of(bounds, alike), elements_of(other_bounds, alike)
            is_arranged[alike] = sum_lists(lengths[ours] != other[theirs], by_row) == 0

        places = {key: np.full(count, place) for place, key in enumerate(keys)}
        key_counts = np.full(count, len(keys))
        if spec.names:
            names = columns[spec.names]
            key_counts = np.diff(names.offsets[0])
            place_of_item = np.arange(len(names.values)) - np.repeat(names.offsets[0][:-1], key_counts)
            for key in keys:
                is_key = np.asarray(
                    pc.equal(names.values, pa.scalar(key, names.values.type)).fill_null(False)
                )
                places[key] = sum_lists(place_of_item * is_key, names.offsets[0])
                is_arranged &= sum_lists(is_key, names.offsets[0]) == 1
        is_arranged &= np.diff(bounds) % np.maximum(key_counts, 1) == 0
        return _Rows(lengths, bounds, key_counts, places, is_arranged)


@record
class _Rows:
    lengths: Indices  # of every bag
    bounds: Indices  # split those into rows
    key_counts: Indices
    places: dict[str, Indices]  # of each key among its row's keys
    is_arranged: Array


def _lengths(column: Column) -> tuple[Indices, Indices]:
    """A null counts as a negative length."""
    numbers = column.values.astype(np.int64)
    return numbers if column.valid[1] is None else np.where(column.valid[1], numbers, -1), column.offsets[0]


def _lengths_between(column: Column) -> tuple[Indices, Indices]:
    offsets, bounds = _lengths(column)
    firsts, by_row = runs_of(bounds[:-1], np.maximum(np.diff(bounds) - 1, 0))
    return offsets[firsts + 1] - offsets[firsts], by_row
