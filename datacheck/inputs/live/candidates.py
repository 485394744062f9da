"""The suspect rows of a batch on a GPU. They are found there, and only they come to the host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import from_numpy
from datacheck.columns.column import Array, Column, Indices
from datacheck.inputs.live.arrays import HOST, compute, gpu, to_host
from datacheck.inputs.live.features import ArrayFeature, Reading
from datacheck.inputs.live.splits import Split, SplitNames, one_list_on_host
from datacheck.plan.plan import Plan
from datacheck.rules import NotNull, Rule
from datacheck.rules.backend import Backend, CpuBackend
from datacheck.rules.base import Marks
from datacheck.screen.base import Outcome, Suspects


def narrow_to_rows(plan: Plan, reading: Reading) -> Outcome:
    """For a batch that was not cleared. The outcome is empty if the judge needs all of it."""
    if not _can_be_narrowed(plan, reading):
        return Outcome()
    marked: dict[str, list[Indices]] = defaultdict(list)
    for marks in _locate(plan, reading):
        marked[marks.rule.column].append(marks.rows)
    sizes = {name: reading.features[name].size for name in reading.rows}
    return Outcome(
        cleared={name: size for name, size in sizes.items() if marked and name not in marked},
        narrowed={name: Suspects(sizes[name], np.unique(np.concatenate(marked[name]))) for name in marked},
    )


def _can_be_narrowed(plan: Plan, reading: Reading) -> bool:
    if plan.keyed or all(reading.features[name].home == HOST for name in reading.rows):
        return False
    from datacheck.gpu.checks import has_kernel

    # Each rule with a kernel judges a row by that row alone.
    rows_line_up = len(set(reading.rows.values())) == 1
    return rows_line_up and all(map(has_kernel, plan.rules)) and all(map(_is_sound, reading.splits))


def _backend_at(home: int) -> Backend:
    return CpuBackend() if home == HOST else gpu()


def _is_sound(split: Split) -> bool:
    if split.home == HOST:
        return not split.faults()
    names = SplitNames(*SplitNames._fields)
    return split.is_plausible and not gpu().locate(
        list(split.rules(names)), split.columns(names, one_list_on_host)
    )


def _locate(plan: Plan, reading: Reading) -> Iterator[Marks]:
    features = reading.features
    rules_at: dict[int, list[Rule]] = defaultdict(list)
    for rule in plan.rules:
        if not (isinstance(rule, NotNull) and isinstance(features[rule.column], ArrayFeature)):
            rules_at[max(features[name].home for name in rule.reads)].append(rule)
    for home, rules in rules_at.items():
        names = {name for rule in rules for name in rule.reads}
        yield from _backend_at(home).locate(rules, {name: features[name].column() for name in names})


def rows_on_host(column: Column, rows: Indices) -> Column:
    """These rows of a column with sound offsets, wherever its arrays lie."""
    offsets, valid, items = [], [], rows
    for depth, mask in enumerate(column.valid):
        valid.append(None if mask is None else _take(mask, items))
        if depth < column.depth:
            bounds = _take(column.offsets[depth], np.concatenate([items, items + 1])).astype(np.int64)
            starts, stops = np.split(bounds, 2)
            offsets.append(own := np.append(0, np.cumsum(stops - starts)))
            items = np.repeat(starts - own[:-1], stops - starts) + np.arange(own[-1])
    return Column(tuple(offsets), tuple(valid), _take(column.values, items))


def _take(array: Array, places: Indices) -> Array:
    if isinstance(array, pa.Array):
        return array.take(from_numpy(places))
    return to_host(compute(lambda xp, array: array.take(xp.asarray(places)), array))
