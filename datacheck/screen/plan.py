"""What can be screened and with which parameters, for the host and the GPU alike."""

from __future__ import annotations

import math
import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck import rules
from datacheck.columns.shape import is_list
from datacheck.screen.base import Left, Target

if TYPE_CHECKING:
    from datacheck.schema.members import IntegerSet

# In the order of `Kind` in native/values.h.
KINDS = ("int32", "uint32", "int64", "uint64", "float32", "float64")


MAX_ALLOWED = 64
MAX_LENGTH = 2**31 - 1

# For each Arrow type: the Parquet type that it must be stored as, its kind, and its own NumPy type.
_STORAGE = {
    **{name: ("INT32", "int32", name) for name in ("int8", "int16", "int32")},
    **{name: ("INT32", "uint32", name) for name in ("uint8", "uint16", "uint32")},
    **{name: ("INT64", name, name) for name in ("int64", "uint64")},
    "float": ("FLOAT", "float32", "float32"),
    "double": ("DOUBLE", "float64", "float64"),
}

R = TypeVar("R", bound=rules.Rule)


class NotScreened(Exception):
    """A column or a chunk is left for decoding, for the reason given."""


@dataclass(frozen=True)
class ValueTest:
    """A column's value rules, merged. A value passes if it is in `allow`, or else meets all the rest."""

    low: int | float
    high: int | float
    allow: tuple[int | float, ...]
    members: IntegerSet | None
    whole: bool
    accepts_nan: bool


@dataclass(frozen=True)
class Padding:
    value: int | float
    side: Literal["left", "right"] | None
    least_ids: int


@dataclass(frozen=True)
class Link:
    """What each row of a column must say about the length of the list in `other`."""

    other: str
    kind: Literal["same_length", "sum", "offsets"]
    include_last: bool = False
    allow_empty: bool = True


@dataclass(frozen=True)
class ColumnPlan:
    """A test that is at least as strict as all the rules of a scalar column or a list of scalars."""

    name: str
    leaf: int
    physical_type: str
    kind: str  # one of KINDS
    is_list: bool
    optional_rows: bool  # as the Parquet schema has it
    optional_elements: bool
    accepts_null_rows: bool  # as the rules have it
    accepts_null_elements: bool
    shortest: int
    longest: int
    values: ValueTest
    padding: Padding | None
    links: tuple[Link, ...]

    def bits(self, number: int | float) -> int:
        """A parameter as the kernels take it."""
        if self.kind.startswith("float"):
            return int.from_bytes(struct.pack("<d", number), "little")
        return int(number) % 2**64


@dataclass(frozen=True)
class ScreenPlan:
    columns: dict[str, ColumnPlan]  # in the order of their leaves
    left: dict[str, str]  # what no chunk of can be screened, and why


def plan_layout(schema: pq.ParquetSchema, targets: Sequence[Target]) -> ScreenPlan:
    columns, left = {}, {}
    for target in sorted(targets, key=lambda target: target.leaf):
        try:
            columns[target.name] = _plan_column(target, schema.column(target.leaf))
        except NotScreened as reason:
            left[target.name] = str(reason)
    lists = {name for name, column in columns.items() if column.is_list}
    orphans = without_partner(columns.values(), lists)
    left.update(dict.fromkeys(orphans, Left.PARTNER_DECODED))
    return ScreenPlan({name: column for name, column in columns.items() if name not in orphans}, left)


def without_partner(columns: Iterable[ColumnPlan], present: Collection[str]) -> set[str]:
    """The columns that are linked, directly or through others, to one that is not present."""
    linked = [column for column in columns if column.links]
    orphans: set[str] = set()
    while found := {
        column.name
        for column in linked
        if column.name not in orphans
        and any(link.other not in present or link.other in orphans for link in column.links)
    }:
        orphans |= found
    return orphans


def _plan_column(target: Target, leaf: pq.ColumnSchema) -> ColumnPlan:
    listed = is_list(target.type)
    value_type = target.type.value_type if listed else target.type
    physical_type, kind, dtype = _STORAGE.get(str(value_type), (None, "", ""))
    if is_list(value_type) or pa.types.is_struct(value_type):
        raise NotScreened(Left.NESTED_TYPE)
    if physical_type != leaf.physical_type:
        raise NotScreened(Left.TYPE.named(str(value_type).partition("<")[0]))
    optional_elements = listed and target.type.value_field.nullable
    optional_rows = leaf.max_definition_level - listed - optional_elements
    if leaf.max_repetition_level != listed or optional_rows not in (0, 1):
        raise NotScreened(Left.NESTED_TYPE)
    for rule in target.rules:
        if rule.depth not in _depths(rule, listed, kind):
            raise NotScreened(Left.RULE.named(rule.reason))

    not_null = {rule.depth for rule in _of(target, rules.NotNull)}
    lengths = [(rule.low, rule.high) for rule in _of(target, rules.Length)]
    if pa.types.is_fixed_size_list(target.type):
        # pyarrow refuses any other size, and its versions differ on null lists.
        lengths.append((target.type.list_size,) * 2)
        not_null.add(0)
    links = _plan_links(target)
    if any(link.kind != "same_length" for link in links):
        not_null.add(1)
    return ColumnPlan(
        name=target.name,
        leaf=target.leaf,
        physical_type=leaf.physical_type,
        kind=kind,
        is_list=listed,
        optional_rows=bool(optional_rows),
        optional_elements=optional_elements,
        accepts_null_rows=0 not in not_null,
        accepts_null_elements=1 not in not_null,
        shortest=min(max([0, *(low for low, _ in lengths)]), MAX_LENGTH),
        longest=min([MAX_LENGTH, *(high for _, high in lengths)]),
        values=_plan_values(target, np.dtype(dtype)),
        padding=_plan_padding(target, np.dtype(dtype)),
        links=links,
    )


def _depths(rule: rules.Rule, listed: bool, kind: str) -> tuple[int, ...]:
    """The depths at which the kernels can check this rule on such a column."""
    floats = kind.startswith("float")
    match rule:
        case rules.NotNull():
            return 0, listed
        case rules.Within():
            return (listed,)
        case rules.Finite() | rules.Whole() if floats:
            return (listed,)
        case rules.SumsToLength() if not floats:
            return (0,)
        case rules.Length() | rules.EnoughIds() | rules.SameLength() if listed:
            return (0,)
        case rules.PaddingSide() if listed:
            return (1,)
        case rules.OffsetsStart() | rules.OffsetsOrder() | rules.OffsetsEnd() | rules.EmptyBag():
            return (0, 1) if listed and not floats else ()
    return ()


def _of(target: Target, kind: type[R]) -> list[R]:
    return [rule for rule in target.rules if isinstance(rule, kind)]


def _plan_values(target: Target, dtype: np.dtype[np.generic]) -> ValueTest:
    ranges = _of(target, rules.Within)
    sets = {rule.members for rule in ranges if rule.members is not None}
    if len(sets) > 1:
        raise NotScreened(Left.TWO_SETS)
    whole = bool(_of(target, rules.Whole))
    finite = whole or bool(_of(target, rules.Finite))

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
    return ValueTest(low, high, allow, next(iter(sets), None), needs_whole, floats and not finite)


def _plan_padding(target: Target, dtype: np.dtype[np.generic]) -> Padding | None:
    enough, sided = _of(target, rules.EnoughIds), _of(target, rules.PaddingSide)
    values = {rule.padding for rule in enough} | {rule.padding for rule in sided}
    if not values:
        return None
    value, sides = values.pop(), {rule.side for rule in sided}
    if values or len(sides) > 1 or isinstance(value, str) or not _holds(dtype, value):
        raise NotScreened(Left.UNUSUAL_PADDING)
    least = min(max([0, *(rule.least for rule in enough)]), MAX_LENGTH)
    return Padding(value, next(iter(sides), None), least)


def _holds(dtype: np.dtype[np.generic], value: int | float) -> bool:
    if dtype.kind == "f":
        return abs(value) <= float(np.finfo(dtype.name).max) and float(np.array(value, dtype)) == value
    return isinstance(value, int) and np.iinfo(dtype.name).min <= value <= np.iinfo(dtype.name).max


def _plan_links(target: Target) -> tuple[Link, ...]:
    """One link stands for all the offsets rules towards a column, and checks start, order and end."""
    no_empty = {rule.other for rule in _of(target, rules.EmptyBag)}
    links = [Link(rule.other, "same_length") for rule in _of(target, rules.SameLength)]
    links += [Link(rule.other, "sum") for rule in _of(target, rules.SumsToLength)]
    links += [
        Link(rule.other, "offsets", rule.include_last, rule.other not in no_empty)
        for rule in target.rules
        if isinstance(rule, rules.OffsetsRule)
    ]
    return tuple(dict.fromkeys(links))
