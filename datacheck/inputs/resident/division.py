"""Which rules run where resident columns lie, and which columns the host needs whole."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import from_numpy
from datacheck.columns.column import NO_ITEMS, Column, Indices
from datacheck.gpu.suspects import read_on_device
from datacheck.plan.plan import Plan
from datacheck.rules import Condition, Rule
from datacheck.screen.base import Left, Outcome, Suspects


class Reach(IntEnum):
    """How much of a column the kernels can read."""

    NOTHING = 0
    STRUCTURE = 1  # its lists and nulls
    VALUES = 2


class Copied(StrEnum):
    """Why a column came to the host, besides the reasons in `Left`. It is told in `run.copied_to_host`."""

    KEY = "part of a key"
    SAMPLE = "sampled for its tokens"
    SPLIT = "split into pyarrow tables"
    FAULTY_SPLIT = "only its faulty offsets or lengths"


@dataclass
class ResidentOutcome(Outcome):
    rows: Indices = field(default_factory=lambda: NO_ITEMS)  # those that the judge needs of every column
    whole: Mapping[str, str] = field(default_factory=dict)  # the stored columns that it needs whole, and why


class Division:
    """`is_resident` is for a batch of which some columns are on the host already."""

    def __init__(
        self,
        plan: Plan,
        reach: Callable[[str], Reach],
        is_resident: Callable[[str], bool] = lambda name: True,
    ) -> None:
        self.on_device: list[Rule] = []
        self.left: dict[str, str] = {}  # the columns of which the host judges every row
        self.whole: dict[str, str] = {}  # the stored columns that it needs for that

        def runs_on_device(rule: Rule) -> bool:
            if not plan.keyed.keys().isdisjoint(rule.reads) or not any(map(is_resident, rule.reads)):
                return False
            reads = read_on_device(rule)
            return reads is not None and all(
                reach(name) >= (Reach.VALUES if with_values else Reach.STRUCTURE)
                for name, with_values in reads.items()
            )

        def bring(names: tuple[str, ...], why: str) -> None:
            for shape in plan.stored_for(names):
                self.whole.setdefault(shape.name, why)

        for rule in plan.rules:
            if isinstance(rule, Condition):
                bring(rule.reads, Left.READ_BY_A_CHECK)
            elif runs_on_device(rule):
                self.on_device.append(rule)
            else:
                bring(rule.reads, self.left.setdefault(rule.column, Left.RULE.named(rule.reason)))
        for name in plan.columns:  # Their values are counted, even where they have no rule.
            if name in plan.keyed or (plan.shapes[name].depth and reach(name) is Reach.NOTHING):
                bring((name,), self.left.setdefault(name, Left.TYPE))
        self.screened = [
            name for name in dict.fromkeys([*plan.columns, *plan.rules_by_column()]) if name not in self.left
        ]

    def outcome(
        self, sizes: Mapping[str, int], suspects: Mapping[str, Indices], witnesses: Indices = NO_ITEMS
    ) -> ResidentOutcome:
        """`sizes` has the number of values in each screened column that could be read."""
        outcome = ResidentOutcome(left=dict(self.left), whole=self.whole)
        outcome.rows = np.unique(np.concatenate([witnesses, *suspects.values()]))
        for name, size in sizes.items():
            if name in suspects:
                outcome.narrowed[name] = Suspects(size, suspects[name])
            else:
                outcome.cleared[name] = size
        return outcome


def among_cleared(taken: Column, rows: Indices, total: int) -> Column:
    """A column of `total` rows that has the `taken` ones at these places. Every rule passes over the rest."""
    left_out = np.ones(total, bool)
    left_out[rows] = False
    valid = ~left_out
    if taken.valid[0] is not None:
        valid[rows] = taken.valid[0]
    taken_before = np.append(0, np.cumsum(~left_out))
    offsets, values = taken.offsets, taken.values
    if offsets:
        offsets = offsets[0][taken_before], *offsets[1:]
    elif isinstance(values, pa.Array):
        values = values.take(from_numpy(taken_before[:-1], left_out))
    else:
        values = np.zeros(total, values.dtype)
        values[rows] = taken.values
    return Column(offsets, (valid, *taken.valid[1:]), values, left_out=left_out)
