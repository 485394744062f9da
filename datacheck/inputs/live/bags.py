"""The inputs of an EmbeddingBag: flat arrays that only the declaration ties together. Each bag is a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from datacheck.columns.shape import number_type
from datacheck.findings import Severity
from datacheck.inputs.live.arrays import to_host
from datacheck.inputs.live.features import ArrayFeature, ArrowFeature, Feature, Reading
from datacheck.inputs.live.sequences import Broadcast, offsets_by_row
from datacheck.inputs.part import Fault
from datacheck.plan.contract import Contract
from datacheck.records import record


def _flat(reading: Reading, name: str) -> ArrayFeature:
    feature = reading.features[name]
    assert isinstance(feature, ArrayFeature)
    return feature


@record
class Bags:
    """The feature `name` holds the offsets, or else the lengths, of the flat feature `of`."""

    name: str
    of: str
    include_last: bool | None  # None for lengths
    empty_bag: Severity | None = None

    def apply(self, reading: Reading) -> None:
        given, ids = _flat(reading, self.name).values.reshape(-1), _flat(reading, self.of)
        if self.include_last is None:
            split = reading.split(self.name, len(ids.values), None, given)
        else:
            if split := reading.split(self.name, len(ids.values), given, None):
                split.include_last, split.empty_bag = self.include_last, self.empty_bag
            reading.features[self.name] = ArrayFeature(given.reshape(1, given.size))  # one list, as declared
            reading.uncounted.add(self.name)
        if ids.split is None:
            reading.add(self.of, ids.values, split)


@record
class PackedRows(Bags):
    """The flat offsets `name` count through all rows of the matrix `of`, as flash attention takes them."""

    def apply(self, reading: Reading) -> None:
        given, ids = _flat(reading, self.name).values, _flat(reading, self.of).values
        if split := reading.split(self.name, int(ids.size), given, None):
            split.include_last, split.empty_bag = bool(self.include_last), self.empty_bag
        else:
            reading.broken.add(self.name)
        type = pa.large_list(pa.from_numpy_dtype(given.dtype))
        reading.features[self.name] = ArrowFeature(offsets_by_row(to_host(given), *ids.shape), type)


@record
class FlatSequences(Bags):
    """Offsets into flat tokens, where positions restart too. Each sequence is a row, with its own two."""

    def apply(self, reading: Reading) -> None:
        super().apply(reading)
        if self.of not in reading.broken and (split := reading.features[self.of].split):
            lengths = to_host(split.row_lengths())
            reading.features[self.name] = ArrayFeature(
                np.stack([np.zeros_like(lengths), lengths], axis=1).astype(
                    _flat(reading, self.name).values.dtype
                )
            )


@record
class Parallel:
    """The flat feature `name`, such as the weights, is split as `of` is."""

    name: str
    of: str

    def apply(self, reading: Reading) -> None:
        values, ids = _flat(reading, self.name).values, _flat(reading, self.of)
        if self.of in reading.broken:
            reading.add(self.name, values, None)
        elif len(values) != len(ids.values):
            declared = f"as long as {self.of}, {len(ids.values)}"
            reading.faults.append(Fault.of_count(self.name, declared, len(values)))
            reading.add(self.name, values, None)
        else:
            reading.features[self.name] = ArrayFeature(values, ids.split, ids.span)


def ties(contract: Contract, features: Mapping[str, Feature]) -> Iterator[Bags | Parallel | Broadcast]:
    """In the order in which they apply."""
    arrays = {name: feature for name, feature in features.items() if isinstance(feature, ArrayFeature)}
    flat = {name for name, each in arrays.items() if each.split is None and _is_number(each.type)}
    matrices = {name for name, each in arrays.items() if each.split is None and each.values.ndim == 2}
    specs = [
        (declaration, name, spec)
        for declaration in contract.declarations
        for name in arrays
        if name in flat and (spec := declaration.column(name))
    ]
    ragged = {name for name, each in arrays.items() if each.split}
    by_offsets: dict[tuple[str, str, bool], Severity | None] = {}  # Schema and trainer may say the same.
    for declaration, name, spec in specs:
        if spec.offsets and (of := spec.offsets.of) and (of in flat or of in matrices):
            key = name, of, bool(spec.offsets.include_last)
            by_offsets.setdefault(key, None)
            if spec.offsets.allow_empty is False and by_offsets[key] != "error":
                by_offsets[key] = contract.severity(declaration, name, "empty_bag")
            ragged |= {of} & flat
    orders = {
        name: spec.positions_of
        for declaration in contract.declarations
        for name in arrays
        if (spec := declaration.column(name)) and spec.positions_of
    }
    restarts = {order.restarts for order in orders.values()}
    for key, empty_bag in by_offsets.items():
        kind = PackedRows if key[1] in matrices else FlatSequences if key[0] in restarts else Bags
        yield kind(*key, empty_bag)
    for name, order in orders.items():
        if name in matrices and order.column and order.column in matrices:
            yield Broadcast(name, order.column)
    for _, name, spec in specs:
        if spec.lengths and (of := spec.lengths.of) and of in flat - ragged:
            yield Bags(name, of, None)
            ragged.add(of)
    pairs = [(name, of) for _, name, spec in specs for of in (spec.same_length_as, *spec.token_columns) if of]
    for _ in pairs:  # One may be as long as another that is itself only as long as a third.
        for name, of in (*pairs, *(pair[::-1] for pair in pairs)):
            if name in flat - ragged and of in ragged:
                yield Parallel(name, of)
                ragged.add(name)


def _is_number(type: pa.DataType) -> bool:
    return number_type(type) is not None
