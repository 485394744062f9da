"""Rules as the kernels see them: the `Check` table of native/checks.cuh."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from datacheck import rules
from datacheck.columns.column import Columns, Indices
from datacheck.gpu.batch import NUMBERS, OFFSETS_32, OFFSETS_64, UNREAD, BatchShape
from datacheck.gpu.builds import Build, locating
from datacheck.gpu.values import AddressOf, value_test_words
from datacheck.records import record

_CHECK_WORDS = 20
_IGNORES = "nan", "not_finite", "not_integer"


class _Of(IntEnum):
    VALUES = 0
    NOT_NULL = 1
    LENGTH = 2
    ENOUGH_IDS = 3
    LEFT_PADDING = 4
    RIGHT_PADDING = 5
    SAME_LENGTH = 6
    SUMS_TO_LENGTH = 7
    OFFSETS_START = 8
    OFFSETS_ORDER = 9
    OFFSETS_END = 10
    EMPTY_BAG = 11
    SOUND_OFFSETS = 12


@record
class SoundOffsets(rules.Rule):
    """Marks lists whose own offsets are broken, in a column that has a row. Only a screen asks for it."""

    def offenders(self, columns: Columns) -> Indices:
        column = columns[self.column]
        offsets = column.offsets[0]
        is_bad = offsets[1:] < offsets[:-1]
        is_bad[0] |= offsets[0] != 0
        is_bad[-1] |= offsets[-1] != len(column.values)
        return np.flatnonzero(is_bad)


_KINDS: dict[type[rules.Rule], _Of] = {
    rules.Within: _Of.VALUES,
    rules.Finite: _Of.VALUES,
    rules.Whole: _Of.VALUES,
    rules.NotNull: _Of.NOT_NULL,
    rules.Length: _Of.LENGTH,
    rules.EnoughIds: _Of.ENOUGH_IDS,
    rules.PaddingSide: _Of.RIGHT_PADDING,
    rules.SameLength: _Of.SAME_LENGTH,
    rules.SumsToLength: _Of.SUMS_TO_LENGTH,
    rules.OffsetsStart: _Of.OFFSETS_START,
    rules.OffsetsOrder: _Of.OFFSETS_ORDER,
    rules.OffsetsEnd: _Of.OFFSETS_END,
    rules.EmptyBag: _Of.EMPTY_BAG,
    SoundOffsets: _Of.SOUND_OFFSETS,
}
_READ_NO_VALUES = rules.NotNull, rules.Length, rules.SameLength, SoundOffsets


@record
class Checks:
    """The table for one shape of batch on one device. Levels are named by their place in the batch."""

    rules: tuple[rules.Rule, ...]
    table: bytes
    walked: tuple[int, ...]  # the levels whose items are shared among threads
    rows: tuple[int, ...]  # each check's first level
    tallied: tuple[int, ...]  # for each run of tallies, its level of lists
    builds: tuple[Build, ...]  # each is launched, and runs its own share of the checks


class KernelPlan:
    """What a list of rules needs of any batch. It is kept, so that a batch costs no Python for each rule."""

    def __init__(self, all_rules: Sequence[rules.Rule]) -> None:
        self.all = tuple(all_rules)
        self.on_host = [rule for rule in all_rules if not has_kernel(rule)]
        self.on_device = [rule for rule in all_rules if has_kernel(rule)]
        self.columns = dict.fromkeys((name for rule in self.on_device for name in rule.reads), False)
        for rule in self.on_device:
            self.columns[rule.column] |= not isinstance(rule, _READ_NO_VALUES)
        self._tables: dict[tuple[int, BatchShape], Checks] = {}

    def checks(self, shape: BatchShape, device: int, address_of: AddressOf) -> Checks:
        if (checks := self._tables.get((device, shape))) is None:
            if len(self._tables) > 64:
                self._tables.clear()
            checks = self._tables[device, shape] = self._tabulate(shape, address_of)
        return checks

    def _tabulate(self, shape: BatchShape, address_of: AddressOf) -> Checks:
        types, has_nulls = shape
        bottoms = [level for level, type in enumerate(types) if type not in (OFFSETS_32, OFFSETS_64)]
        bottom_of = dict(zip(self.columns, bottoms, strict=True))
        top_of = dict(zip(self.columns, [0, *(level + 1 for level in bottoms)], strict=False))
        running = [
            rule
            for rule in self.on_device
            if not isinstance(rule, rules.NotNull) or has_nulls[top_of[rule.column] + rule.depth]
        ]

        words: list[int] = []
        allowed: list[int] = []
        walked: set[int] = set()
        tallied: list[int] = []
        for rule in running:
            top, bottom, kind = top_of[rule.column], bottom_of[rule.column], _KINDS[type(rule)]
            if isinstance(rule, rules.PaddingSide) and rule.side == "left":
                kind = _Of.LEFT_PADDING
            walked.add(top + rule.depth)
            tally = -1
            if bottom > top and _needs_tally(rule, has_nulls[bottom]):
                tally = len(tallied)
                tallied.append(bottom - 1)
                walked.add(bottom)
            words += kind, rule.depth, top, top_of[rule.reads[-1]], bottom - top, tally, *_lengths(rule)
            words += getattr(rule, "include_last", False), _IGNORES.index(getattr(rule, "ignores", "nan"))
            words.append(len(running) * _CHECK_WORDS + len(allowed))
            dtype = NUMBERS[types[bottom]] if self.columns[rule.column] else NUMBERS[0]
            test, allow = _value_test(rule, dtype, address_of)
            words += test
            allowed += allow
        table = np.array([word % 2**64 for word in words + allowed], np.uint64).tobytes()
        rows = tuple(top_of[rule.column] for rule in running)
        builds = dict.fromkeys(
            locating(types[bottom_of[rule.column]] if _KINDS[type(rule)] is _Of.VALUES else UNREAD)
            for rule in running
        )
        return Checks(tuple(running), table, tuple(walked), rows, tuple(tallied), tuple(builds))


def has_kernel(rule: rules.Rule) -> bool:
    return type(rule) in _KINDS and not isinstance(getattr(rule, "padding", None), str)


def _needs_tally(rule: rules.Rule, values_hold_nulls: bool) -> bool:
    if isinstance(rule, rules.OffsetsRule):
        return values_hold_nulls
    return isinstance(rule, rules.EnoughIds | rules.PaddingSide | rules.SumsToLength)


def _lengths(rule: rules.Rule) -> tuple[int, int]:
    if isinstance(rule, rules.Length):
        return min(rule.low, 2**63 - 1), min(rule.high, 2**63 - 1)
    return (min(rule.least, 2**63 - 1), 0) if isinstance(rule, rules.EnoughIds) else (0, 0)


def _value_test(rule: rules.Rule, dtype: np.dtype[Any], address_of: AddressOf) -> tuple[list[int], list[int]]:
    if isinstance(rule, rules.Within):
        return value_test_words(
            dtype, rule.low, rule.high, rule.allow, rule.members, address_of, accepts_nan=True
        )
    bounds: tuple[float, float] = 1, 0
    if isinstance(rule, rules.Finite | rules.Whole):
        bounds = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    elif isinstance(rule, rules.EnoughIds | rules.PaddingSide):
        assert not isinstance(rule.padding, str)
        bounds = rule.padding, rule.padding
    return value_test_words(dtype, *bounds, (), None, address_of, whole=isinstance(rule, rules.Whole))
