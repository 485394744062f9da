"""A column's rules on single values and on padding, merged into the tests that the kernels run."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

import numpy as np

from datacheck import rules
from datacheck.records import record
from datacheck.screen.base import Left, NotScreened, Target
from datacheck.screen.leaves import Leaf

if TYPE_CHECKING:
    from datacheck.schema.members import IntegerSet, StringSet

MAX_ALLOWED = 64
MAX_LENGTH = 2**31 - 1


@record
class ValueTest:
    """A column's value rules, merged. A value passes if it is in `allow`, or else meets all the rest."""

    low: int | float
    high: int | float
    allow: tuple[int | float, ...]
    members: IntegerSet | None
    whole: bool
    accepts_nan: bool
    can_refuse: bool  # if not, the values need not be looked at


@record
class TextTest:
    members: StringSet
    allow: tuple[str, ...]


@record
class Padding:
    value: int | float | str
    side: Literal["left", "right"] | None
    least_ids: int


def plan_values(target: Target, leaf: Leaf) -> ValueTest | TextTest | None:
    return _plan_texts(target) if leaf.dtype is None else _plan_numbers(target, leaf.dtype, leaf.is_widened)


def _plan_texts(target: Target) -> TextTest | None:
    if not (known := target.rules_of(rules.KnownString)):
        return None
    if len({rule.members for rule in known}) > 1:
        raise NotScreened(Left.TWO_SETS)
    allow = tuple(text for text in known[0].allow if all(text in rule.allow for rule in known))
    if len(allow) > MAX_ALLOWED:
        raise NotScreened(Left.LONG_ALLOW_LIST)
    return TextTest(known[0].members, allow)


def _plan_numbers(target: Target, dtype: np.dtype[np.generic], is_widened: bool) -> ValueTest:
    ranges = target.rules_of(rules.Within)
    sets = {rule.members for rule in ranges if rule.members is not None}
    if len(sets) > 1:
        raise NotScreened(Left.TWO_SETS)
    whole = bool(target.rules_of(rules.Whole))
    finite = whole or bool(target.rules_of(rules.Finite))

    # A stored integer too wide for its type has no agreed meaning, so the type's own range applies too.
    least: int | float
    most: int | float
    if dtype.kind == "f":
        most = float(np.finfo(dtype.name).max) if finite else math.inf
        least = -most
    else:
        least, most = np.iinfo(dtype.name).min, np.iinfo(dtype.name).max
    low, high = max([least, *(rule.low for rule in ranges)]), min([most, *(rule.high for rule in ranges)])
    if low > high:
        low, high = 1, 0

    def passes(value: int | float) -> bool:
        is_whole = math.isfinite(value) and value == int(value)
        return (least <= value <= most and (is_whole or not whole)) and all(
            value in rule.allow
            or (
                rule.low <= value <= rule.high
                and (rule.members is None or (is_whole and int(value) in rule.members))
            )
            for rule in ranges
        )

    allow = tuple(sorted(filter(passes, {value for rule in ranges for value in rule.allow})))
    if len(allow) > MAX_ALLOWED:
        raise NotScreened(Left.LONG_ALLOW_LIST)
    floats = dtype.kind == "f"
    needs_whole = floats and (whole or bool(sets))
    can_refuse = bool(ranges) or finite or is_widened
    return ValueTest(low, high, allow, next(iter(sets), None), needs_whole, floats and not finite, can_refuse)


def plan_padding(target: Target, leaf: Leaf) -> Padding | None:
    enough, sided = target.rules_of(rules.EnoughIds), target.rules_of(rules.PaddingSide)
    values = {rule.padding for rule in enough} | {rule.padding for rule in sided}
    if not values:
        return None
    value, sides = values.pop(), {rule.side for rule in sided}
    if values or len(sides) > 1 or not _holds(leaf, value):
        raise NotScreened(Left.UNUSUAL_PADDING)
    least = min(max([0, *(rule.least for rule in enough)]), MAX_LENGTH)
    return Padding(value, next(iter(sides), None), least)


def _holds(leaf: Leaf, value: int | float | str) -> bool:
    if (dtype := leaf.dtype) is None or isinstance(value, str):
        return leaf.meaning == "text" and isinstance(value, str)
    if dtype.kind == "f":
        return abs(value) <= float(np.finfo(dtype.name).max) and float(np.array(value, dtype)) == value
    return isinstance(value, int) and np.iinfo(dtype.name).min <= value <= np.iinfo(dtype.name).max
