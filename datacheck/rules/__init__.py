"""The rules, one module a family. Each holds their meaning, their CPU form and how an offender is shown.

A family's `bind` turns what is declared of one column into rules. The screen and the GPU only accelerate
the rules that they know, and every other rule runs on the CPU.
"""

from collections.abc import Callable, Iterator
from importlib import import_module

from datacheck.rules.base import PairRule, Rule
from datacheck.rules.binding import Binding
from datacheck.rules.conditions import Condition
from datacheck.rules.lengths import Length, SameLength, SumsToLength
from datacheck.rules.nulls import NotNull
from datacheck.rules.offsets import EmptyBag, OffsetsEnd, OffsetsOrder, OffsetsRule, OffsetsStart
from datacheck.rules.padding import EnoughIds, PaddingSide
from datacheck.rules.values import Finite, KnownString, Whole, Within
from datacheck.schema.spec import ColumnSpec

# Each module that has a `bind`. One with keys beside it is imported only for a column that has one of them.
_FAMILIES = {
    **dict.fromkeys(("nulls", "dtypes", "values", "decimals", "lengths", "padding", "offsets"), ()),
    "times": ("period",),
    "elements": ("sorted", "unique_elements", "disjoint_from"),
    "encoding": ("encodes",),
    "tokens.starts": ("special",),
    "tokens.masks": ("mask_of",),
    "tokens.labels": ("labels_of",),
    "tokens.positions": ("positions_of",),
}


def binders_for(spec: ColumnSpec) -> Iterator[Callable[[Binding], None]]:
    for module, keys in _FAMILIES.items():
        if not keys or any(getattr(spec, key) for key in keys):
            yield import_module(f"{__name__}.{module}").bind


# Other packages may name these, to accelerate them or to repair what they mark.
__all__ = [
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
    "binders_for",
]
