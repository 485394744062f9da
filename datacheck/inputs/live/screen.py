"""The quick way to a clean batch: one call of a backend for each device, and no needless offsets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from datacheck import rules
from datacheck.columns import numbers
from datacheck.columns.column import Array, Column
from datacheck.inputs.live.arrays import HOST, gpu
from datacheck.inputs.live.features import ArrayFeature, ArrowFeature, Reading
from datacheck.inputs.live.splits import SUMMABLE, Split
from datacheck.plan.plan import Plan
from datacheck.rules.backend import CpuBackend

_NO_NULLS = None, None


@dataclass
class _Work:
    """For one device."""

    checks: list[rules.Rule] = field(default_factory=list)
    # For each column that they read: its feature, and how to see that.
    views: dict[str, tuple[str, Callable[[Any], Column]]] = field(default_factory=dict)
    splits: dict[int, _Names] = field(default_factory=dict)  # by their place in a reading
    everything: Array = None


class ArrayScreen:
    """It may be unsure of a clean batch, but never clears a bad one. `reading` is any batch of the layout."""

    def __init__(self, plan: Plan, reading: Reading) -> None:
        self._evaluators = plan.evaluators
        work: dict[int, _Work] = {HOST: _Work()}
        for at, split in enumerate(reading.splits):
            own = work.setdefault(split.home, _Work())
            own.splits[at] = _Names(*(f"{part}\0split\0{at}" for part in _Names._fields))
            own.checks += () if split.home == HOST else _rules_of(split, own.splits[at])
        for rule in plan.rules:
            if rule not in plan.evaluators:
                home = max(reading.features[name].home for name in rule.reads)
                _add(work.setdefault(home, _Work()), rule, reading)
        self._host = work.pop(HOST)
        self._devices = list(work.values())
        for index, own in work.items():
            with gpu().device(index).current():
                # As offsets, these make any array one list: the kernels cut them down to its size.
                own.everything = gpu().cupy.asarray(np.array([0, 2**62], np.int64))
                gpu().cupy.cuda.get_current_stream().synchronize()

    def clears(self, reading: Reading) -> bool:
        splits, features = reading.splits, reading.features
        if any(any(splits[at].faults()) for at in self._host.splits):
            return False
        # The host comes last, as it may follow a split only once that is known to be sound.
        for work in (*self._devices, self._host):
            if not work.checks:
                continue
            if not all(splits[at].is_plausible for at in work.splits):
                return False
            columns = {key: view(features[name]) for key, (name, view) in work.views.items()}
            if work is not self._host:
                for at, names in work.splits.items():
                    _add_columns(columns, splits[at], names, work.everything)
            if (CpuBackend() if work is self._host else gpu()).locate(work.checks, columns):
                return False
        return not any(
            len(evaluator.offenders({name: reading.column_on_host(name) for name in rule.reads}))
            for rule, evaluator in self._evaluators.items()
        )


def _add(work: _Work, rule: rules.Rule, reading: Reading) -> None:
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
        work.views[name] = (
            name,
            ArrayFeature.column if isinstance(reading.features[name], ArrayFeature) else ArrowFeature.column,
        )


class _Names(NamedTuple):
    """Of the columns through which the kernels see one split."""

    values: str
    offsets: str
    lengths: str
    rows: str


def _rules_of(split: Split, names: _Names) -> Iterator[rules.Rule]:
    """`Split.faults`, for the kernels."""
    values, offsets, lengths, rows = names
    if split.offsets is not None:
        yield rules.OffsetsStart(offsets, "offsets_start", "error", 0, values, split.include_last)
        yield rules.OffsetsOrder(offsets, "offsets_order", "error", 1, values, split.include_last)
        yield rules.OffsetsEnd(offsets, "offsets_end", "error", 0, values, split.include_last)
        if split.empty_bag:
            yield rules.EmptyBag(offsets, "empty_bag", "error", 1, values, split.include_last)
    if split.lengths is not None:
        bounds = numbers.bounds_in(split.lengths.dtype, 0, SUMMABLE)
        yield rules.Within(lengths, "negative_length", "error", 0, *bounds)
        if split.offsets is not None:
            yield rules.SumsToLength(lengths, "length_mismatch", "error", 0, rows)
        elif not split.keys:  # The sums of keys have been added up already, to find their values.
            yield rules.SumsToLength(rows, "length_mismatch", "error", 0, values)


def _add_columns(columns: dict[str, Column], split: Split, names: _Names, everything: Array) -> None:
    whole, values = (everything,), range(split.count)  # Only their number is read.
    columns[names.values] = Column(whole, _NO_NULLS, values)
    if split.offsets is not None:
        columns[names.offsets] = Column(whole, _NO_NULLS, split.offsets)
    if split.lengths is not None:
        columns[names.lengths] = Column((), (None,), split.lengths)
        if split.offsets is not None:
            columns[names.rows] = Column((split.closed(),), _NO_NULLS, values)
        else:
            columns[names.rows] = Column(whole, _NO_NULLS, split.lengths)
