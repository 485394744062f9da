"""The rules, one module a family. Each holds their meaning, their CPU form and how an offender is shown.

A family's `bind` turns what is declared of one column into rules. The screen and the GPU only accelerate
the rules that they know, and every other rule runs on the CPU.
"""

from datacheck.rules import (
    decimals,
    dtypes,
    elements,
    encoding,
    lengths,
    nulls,
    offsets,
    padding,
    times,
    values,
)
from datacheck.rules.base import PairRule, Rule
from datacheck.rules.conditions import Condition
from datacheck.rules.lengths import Length, SameLength, SumsToLength
from datacheck.rules.nulls import NotNull
from datacheck.rules.offsets import EmptyBag, OffsetsEnd, OffsetsOrder, OffsetsRule, OffsetsStart
from datacheck.rules.padding import EnoughIds, PaddingSide
from datacheck.rules.tokens import labels, masks, positions, starts
from datacheck.rules.values import Finite, KnownString, Whole, Within

FAMILIES = (
    *(nulls.bind, dtypes.bind, values.bind, decimals.bind, lengths.bind, padding.bind, offsets.bind),
    *(times.bind, elements.bind),
    encoding.bind,
    *(starts.bind, masks.bind, labels.bind, positions.bind),
)

# Other packages may name these, to accelerate them or to repair what they mark.
__all__ = [
    "FAMILIES",
    "Condition",
    "EmptyBag",
    "EnoughIds",
    "Finite",
    "KnownString",
    "Length",
    "NotNull",
    "OffsetsEnd",
    "OffsetsOrder",
    "OffsetsRule",
    "OffsetsStart",
    "PaddingSide",
    "PairRule",
    "Rule",
    "SameLength",
    "SumsToLength",
    "Whole",
    "Within",
]
