"""The rules on tokens and on the elements of a list, as the `Probe` table of native/probes.cuh.

A probe only names suspect rows, which the host then judges. It names every row that its rule marks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.gpu.batch import NUMBERS, OFFSETS_32, OFFSETS_64, BatchShape
from datacheck.records import record
from datacheck.rules import Rule
from datacheck.rules.elements import Disjoint, ElementRule, Sorted, UniqueElements
from datacheck.rules.lengths import SumsToTokens
from datacheck.rules.tokens.labels import FewTargets, LossOnPadding, NoTargetAtAll, WrongLabel
from datacheck.rules.tokens.masks import AttendedPadding, NothingAttended, OtherSide
from datacheck.rules.tokens.positions import PositionOrder
from datacheck.rules.tokens.rows import TokenRule
from datacheck.rules.tokens.starts import RepeatedStart

_EXACT, _ODD = 2**53, -(2**62)  # as `whole_at` in native/probes.cuh has them
_NONE = -1


class Seeks(IntEnum):
    """In the order of `Probe::Of`."""

    ATTENDED_PADDING = 0
    NOTHING_ATTENDED = auto()
    PADDED_LEFT = auto()
    PADDED_RIGHT = auto()
    WRONG_LABEL = auto()
    LOSS_ON_PADDING = auto()
    FEW_TARGETS = auto()
    HAS_TARGET = auto()
    LEARNED_END = auto()
    UNLEARNED_END = auto()
    REPEATED_START = auto()
    POSITION_ORDER = auto()
    SUMS_TO_TOKENS = auto()
    ASCENDING = auto()
    DESCENDING = auto()
    REPEATED_ELEMENT = auto()
    SHARED_ELEMENT = auto()


_ON_WHOLE_ROWS = (
    Seeks.NOTHING_ATTENDED,
    Seeks.PADDED_LEFT,
    Seeks.PADDED_RIGHT,
    Seeks.FEW_TARGETS,
    Seeks.SUMS_TO_TOKENS,
)


@record
class Probe:
    """Its fields are those of the kernels' own, with columns by name."""

    seeks: Seeks
    own: str
    ids: str | None = None
    mask: str | None = None
    other: str | None = None
    special: float | None = None
    padding: float | None = None
    shift: int = 0
    least: int = 0
    at_first: bool = False
    include_last: bool | None = None  # None if `other` holds lengths and not offsets

    @property
    def columns(self) -> tuple[str | None, ...]:
        return self.own, self.ids, self.mask, self.other

    def needs_tallies(self, has_null_elements: bool) -> bool:
        if self.seeks >= Seeks.ASCENDING or self.seeks in (Seeks.HAS_TARGET, Seeks.LEARNED_END):
            return False
        finds_padding = self.seeks is Seeks.LOSS_ON_PADDING and not self.mask
        finds_first_token = self.seeks is Seeks.REPEATED_START and self.at_first and bool(self.mask)
        asks_of_rows = self.seeks in _ON_WHOLE_ROWS or self.other is not None
        return has_null_elements or asks_of_rows or finds_padding or finds_first_token


def probes_of(rule: Rule) -> tuple[Probe, ...]:
    """Empty for a rule that no probe serves."""
    if isinstance(rule, TokenRule):
        return _of_token_rule(rule)
    if isinstance(rule, ElementRule):
        return tuple(_of_element_rule(rule))
    if type(rule) is SumsToTokens:
        return (Probe(Seeks.SUMS_TO_TOKENS, rule.mask, rule.other, rule.mask, rule.column),)
    return ()


def _of_token_rule(rule: Any) -> tuple[Probe, ...]:
    kind = type(rule)  # A subclass may mean something else.
    is_on_mask = kind in (AttendedPadding, NothingAttended, OtherSide)

    def probe(seeks: Seeks, **fields: Any) -> Probe:
        return Probe(seeks, rule.column, rule.ids, rule.column if is_on_mask else rule.mask, **fields)

    if kind is AttendedPadding:
        return (probe(Seeks.ATTENDED_PADDING, padding=rule.padding),)
    if kind is NothingAttended:
        return (probe(Seeks.NOTHING_ATTENDED),)
    if kind is OtherSide:
        sides = {"left": Seeks.PADDED_LEFT, "right": Seeks.PADDED_RIGHT}
        return tuple(probe(seeks) for side, seeks in sides.items() if side != rule.usual)
    if kind in (WrongLabel, LossOnPadding):
        seeks = Seeks.WRONG_LABEL if kind is WrongLabel else Seeks.LOSS_ON_PADDING
        return (probe(seeks, special=rule.ignore, padding=rule.padding, shift=rule.shift),)
    if kind is FewTargets:
        return (probe(Seeks.FEW_TARGETS, special=rule.ignore, least=rule.least, at_first=rule.drops_first),)
    if kind is NoTargetAtAll:
        return (Probe(Seeks.HAS_TARGET, rule.column, special=rule.ignore),)
    if kind is RepeatedStart:
        return (probe(Seeks.REPEATED_START, special=rule.start, at_first=rule.only_first),)
    if kind is PositionOrder:
        order = probe(Seeks.POSITION_ORDER, special=rule.first, padding=rule.padding)
        return (replace(order, other=rule.restarts, include_last=rule.include_last),)
    return ()


def _of_element_rule(rule: Any) -> Iterator[Probe]:
    if not compares_by_bits(rule.type):
        return
    kind = type(rule)
    if kind is Sorted:
        seeks = Seeks.DESCENDING if rule.is_descending else Seeks.ASCENDING
        yield Probe(seeks, rule.column, padding=rule.padding)
    elif kind is UniqueElements:
        yield Probe(Seeks.REPEATED_ELEMENT, rule.column, padding=rule.padding)
    elif kind is Disjoint:
        are_integers = pa.types.is_integer(rule.type) and pa.types.is_integer(rule.other_type)
        if are_integers or rule.type == rule.other_type:
            paddings = {"padding": rule.padding, "special": rule.other_padding}
            yield Probe(Seeks.SHARED_ELEMENT, rule.column, other=rule.other, **paddings)


def compares_by_bits(type: pa.DataType) -> bool:
    """Whether values of this type are equal, and are ordered, as the numbers that store them."""
    is_a = pa.types
    is_number = is_a.is_integer(type) or is_a.is_floating(type) or is_a.is_boolean(type)
    is_time = is_a.is_timestamp(type) or is_a.is_duration(type) or is_a.is_time(type) or is_a.is_date32(type)
    return bool(is_number or is_time)


@record
class ProbeTable:
    """For one shape of batch. Levels are named by their place in the batch."""

    table: bytes
    rows: tuple[int, ...]  # each probe's first level
    walked: tuple[int, ...]  # the levels whose items are shared among threads
    tallied: tuple[int, ...]  # for each run of tallies, its level of rows
    hashed: tuple[int, ...]  # for each hash table, its level of values
    needs_preparing: bool


class ProbePlan:
    """What some probes need of any batch. It is kept, so that a batch costs no Python for each probe."""

    def __init__(self, probes: Sequence[Probe]) -> None:
        self.probes = tuple(probes)
        self.columns: dict[str, bool] = {}  # whether each one's values are read
        for probe in probes:
            for name in filter(None, probe.columns):
                only_length = probe.seeks is Seeks.SUMS_TO_TOKENS and name == probe.ids
                self.columns[name] = self.columns.get(name, False) or not only_length
        self._tables: dict[BatchShape, ProbeTable] = {}

    def table(self, shape: BatchShape) -> ProbeTable:
        if (table := self._tables.get(shape)) is None:
            if len(self._tables) > 64:
                self._tables.clear()
            table = self._tables[shape] = self._tabulate(shape)
        return table

    def _tabulate(self, shape: BatchShape) -> ProbeTable:
        types, has_nulls = shape
        bottoms = [level for level, type in enumerate(types) if type not in (OFFSETS_32, OFFSETS_64)]
        tops = [0, *(level + 1 for level in bottoms)]
        top_of: dict[str | None, int] = {None: _NONE} | dict(zip(self.columns, tops, strict=False))
        bottom_of: dict[str | None, int] = {None: _NONE} | dict(zip(self.columns, bottoms, strict=True))

        def constant(number: float | None, among: str | None, probe: Probe) -> tuple[int, bool]:
            if number is None:
                return 0, False
            stored = _bits if probe.seeks >= Seeks.ASCENDING else _whole
            return stored(number, NUMBERS[types[bottom_of[among]]]), True

        words: list[int] = []
        tallied: list[int] = []
        hashed: list[int] = []
        for probe in self.probes:
            own, other, tallies, table = probe.own, probe.other, _NONE, _NONE
            compared = filter(None, (own, probe.ids, probe.mask))
            if probe.needs_tallies(any(has_nulls[bottom_of[name]] for name in compared)):
                tallies = len(tallied)
                tallied.append(top_of[own])
            if probe.seeks >= Seeks.REPEATED_ELEMENT:
                table = len(hashed)
                hashed.append(bottom_of[other or own])
            words += probe.seeks, *(top_of[name] for name in probe.columns)
            words += bottom_of[own] - top_of[own], bottom_of[other] - top_of[other], tallies, table
            words += constant(probe.special, other if probe.seeks is Seeks.SHARED_ELEMENT else own, probe)
            words += constant(probe.padding, probe.ids or own, probe)
            words += min(probe.shift, _EXACT), min(probe.least, _EXACT), probe.at_first
            words.append((None, False, True).index(probe.include_last))
        rows = tuple(top_of[probe.own] for probe in self.probes)
        return ProbeTable(
            np.array([word % 2**64 for word in words], np.uint64).tobytes(),
            rows,
            (*rows, *hashed, *(bottom_of[probe.own] for probe in self.probes)),
            tuple(tallied),
            tuple(hashed),
            bool(tallied) or any(probe.seeks is Seeks.SHARED_ELEMENT for probe in self.probes),
        )


def _whole(number: float, dtype: np.dtype[Any]) -> int:
    """NumPy rounds a Python integer to the type of the floats that it is compared with."""
    if dtype.kind == "f" and abs(number) < _EXACT:
        with np.errstate(over="ignore"):
            number = float(dtype.type(number))
    return int(number) if abs(number) < _EXACT else _ODD


def _bits(number: float, dtype: np.dtype[Any]) -> int:
    return int(np.float64(number + 0.0).view(np.uint64)) if dtype.kind == "f" else int(number)
