"""The one test that every figure is put to: is it further from the nearest baseline than is usual?"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from statistics import fmean
from typing import TypeVar

from datacheck.report.drift.distances import Gap

T = TypeVar("T")

_WEEK = 7
_FLOOR_AFTER_A_WEEK = 0.6  # fewer baselines may not have seen a weekend, so they need more room
_TIMES_THE_SPREAD = 4
_ENOUGH_TO_DROP_ONE = 5
_LEAST_ROOM = 0.2


def is_unusual(
    now: T, baselines: Sequence[T], gap: Callable[[T, T], Gap], floor: float, *, up_to_one: bool = False
) -> bool:
    """`floor` is the least that matters, and `up_to_one` says that no gap can pass 1."""
    if not baselines:
        return False
    moved = min(gap(now, each) for each in baselines).excess
    if moved <= floor * (_FLOOR_AFTER_A_WEEK if len(baselines) >= _WEEK else 1):
        return False
    spread = _spread(baselines, gap)
    allowed = _TIMES_THE_SPREAD * spread
    if up_to_one:  # a multiple of the spread could be out of reach
        allowed = min(allowed, spread + max((1 - spread) / 2, _LEAST_ROOM))
    return moved > allowed


def _spread(baselines: Sequence[T], gap: Callable[[T, T], Gap]) -> float:
    """How far a baseline usually is from the nearest other one, less what chance gives on average."""
    nearest: dict[int, Gap] = {}
    for first, second in combinations(range(len(baselines)), 2):
        between = gap(baselines[first], baselines[second])
        for at in first, second:
            nearest[at] = min(nearest.get(at, between), between)
    sizes = sorted(max(each.size - each.chance / 3, 0.0) for each in nearest.values())
    if len(sizes) >= _ENOUGH_TO_DROP_ONE:
        sizes.pop()  # one odd day must not excuse everything
    return fmean(sizes) if sizes else 0.0
