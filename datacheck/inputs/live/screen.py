"""The quick way to a clean batch: one call of a backend for each device, and no needless offsets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from datacheck import rules
from datacheck.columns import numbers
from datacheck.columns.column import Array, Column
from datacheck.inputs.live.arrays import HOST, gpu
from datacheck.inputs.live.features import ArrayFeature, ArrowFeature, Reading
from datacheck.inputs.live.splits import SplitNames, one_list_on_host
from datacheck.plan.plan import Plan
from datacheck.rules.backend import Backend, CpuBackend
from datacheck.rules.elements import ElementRule
from datacheck.rules.lengths import SumsToTokens
from datacheck.rules.offsets import are_sound
from datacheck.rules.times import InPeriod
from datacheck.rules.tokens.rows import TokenRule


@dataclass
class _Work:
    """For one device."""

    backend: Callable[[], Backend]
    checks: list[rules.Rule] = field(default_factory=list)
    # For each column that they read: its feature, and how to see that.
    views: dict[str, tuple[str, Callable[[Any], Column]]] = field(default_factory=dict)
    splits: dict[int, SplitNames] = field(default_factory=dict)  # by their place in a reading
    one_list: Callable[[int], Array] = one_list_on_host

    def finds_nothing(self, reading: Reading) -> bool:
        features = reading.features
        columns = {key: view(features[name]) for key, (name, view) in self.views.items()}
        for at, names in self.splits.items():
            columns |= reading.splits[at].columns(names, self.one_list)
        return not self.backend().locate(self.checks, columns)


class ArrayScreen:
    """It clears a whole batch or nothing, and never a bad one. `reading` is any batch of the layout."""

    def __init__(self, plan: Plan, reading: Reading) -> None:
        self._has_keyed_columns = bool(plan.keyed)
        self._bare_offsets: list[int] = []  # splits on the host that need no more than a glance
        host_splits, work = _Work(CpuBackend), {HOST: _Work(CpuBackend)}
        for at, split in enumerate(reading.splits):
            if split.home == HOST and split.lengths is None and not split.empty_bag:
                self._bare_offsets.append(at)
                continue
            own = host_splits if split.home == HOST else work.setdefault(split.home, _Work(gpu))
            own.splits[at] = SplitNames(*(f"{part}\0split\0{at}" for part in SplitNames._fields))
            own.checks += split.rules(own.splits[at])
        for rule in () if plan.keyed else plan.rules:
            if not isinstance(rule, rules.Condition):
                homes = [reading.features[name].home for name in rule.reads]
                has_no_kernel = isinstance(rule, TokenRule | SumsToTokens | ElementRule | InPeriod)
                home = HOST if has_no_kernel else max(homes)
                _add(work.setdefault(home, _Work(gpu)), rule, reading)
        host = work.pop(HOST)
        for index, own in work.items():
            own.one_list = _one_list_on_gpu(index)
        # The host comes last, as it may follow a split only once that is known to be sound.
        self._work = [own for own in (host_splits, *work.values(), host) if own.checks]

    def clears(self, reading: Reading) -> bool:
        splits = reading.splits
        if self._has_keyed_columns:
            return False
        for at in self._bare_offsets:
            if not are_sound(splits[at].offsets, splits[at].count, splits[at].include_last):
                return False
        return all(split.is_plausible for split in splits) and all(
            work.finds_nothing(reading) for work in self._work
        )


def _one_list_on_gpu(index: int) -> Callable[[int], Array]:
    """The kernels cut offsets down to the size of their array, so one pair makes any array a single list."""
    with gpu().device(index).current():
        everything = gpu().cupy.asarray(np.array([0, 2**62], np.int64))
        gpu().cupy.cuda.get_current_stream().synchronize()
    return lambda count: everything


def _add(work: _Work, rule: rules.Rule, reading: Reading) -> None:
    """A rule on single values needs no offsets, and one on lengths needs no values."""
    name, feature = rule.column, reading.features[rule.column]
    if isinstance(feature, ArrayFeature):
        if isinstance(rule, rules.NotNull):
            return
        if isinstance(rule, rules.Within | rules.Finite | rules.Whole):
            work.views[key := f"values\0{name}"] = name, ArrayFeature.numbers
            work.checks.append(replace(rule, column=key, depth=0))
            return
        if isinstance(rule, rules.Length) and not rule.depth and feature.span is not None:
            work.views[key := f"lengths\0{name}"] = name, ArrayFeature.lengths
            bounds = numbers.bounds_in(feature.lengths().values.dtype, rule.low, rule.high)
            work.checks.append(rules.Within(key, rule.reason, rule.severity, 0, *bounds))
            return
    work.checks.append(rule)
    for name in rule.reads:
        if isinstance(feature := reading.features[name], ArrowFeature):
            work.views[name] = name, ArrowFeature.column
        elif work.backend is CpuBackend and feature.home != HOST:
            work.views[name] = name, ArrayFeature.column_on_host
        else:
            work.views[name] = name, ArrayFeature.column
