"""What can be screened and with which parameters, for the host and the GPU alike."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import eq
from typing import TYPE_CHECKING, Literal

import pyarrow.parquet as pq

from datacheck import rules
from datacheck.records import record
from datacheck.screen.base import GateQuestion, Left, NotScreened, Target
from datacheck.screen.leaves import Fork, Leaf, leaf_of
from datacheck.screen.values import (
    MAX_ALLOWED,
    MAX_LENGTH,
    Padding,
    TextTest,
    ValueTest,
    plan_padding,
    plan_values,
)

if TYPE_CHECKING:
    from datacheck.screen.tokens import TokenTest

# In the order of `Kind` in native/values.h.
KINDS = ("int32", "uint32", "int64", "uint64", "float32", "float64")


@record
class Link:
    """What each row of a column must say about the length of the list in `other`."""

    other: str
    kind: Literal["same_length", "sum", "offsets"]
    include_last: bool = False
    allow_empty: bool = True


@record
class ColumnPlan:
    """A test that is at least as strict as all the rules of one leaf."""

    name: str
    leaf: Leaf
    not_null: frozenset[int]  # the depths at which a null is suspect
    lengths: tuple[tuple[int, int], ...]  # the shortest and the longest list at each depth
    values: ValueTest | TextTest | None
    padding: Padding | None
    links: tuple[Link, ...]
    question: GateQuestion | None
    token_tests: tuple[TokenTest, ...] = ()
    siblings: tuple[str, ...] = ()  # the leaves before and after it, if they are of the same top-level field
    fork: Fork | None = None  # the innermost struct that also holds the leaf before it

    @property
    def partners(self) -> tuple[str, ...]:
        """The columns without which it cannot be cleared."""
        token_lists = (name for test in self.token_tests for name in (test.ids, test.mask) if name)
        return *self.siblings, *(link.other for link in self.links), *token_lists

    def bits(self, number: int | float) -> int:
        """A parameter as the kernels take it."""
        if self.leaf.kind.startswith("float"):
            return int.from_bytes(struct.pack("<d", number), "little")
        return int(number) % 2**64


@record
class ScreenPlan:
    columns: dict[str, ColumnPlan]  # in the order of their leaves
    left: dict[str, str]  # what no chunk of can be screened, and why


def plan_layout(
    schema: pq.ParquetSchema,
    targets: Sequence[Target],
    vet: Callable[[ColumnPlan], None] = lambda column: None,
    *,
    tests_tokens: bool = False,
) -> ScreenPlan:
    """`vet` raises `NotScreened` for a column that these kernels do not know."""
    columns, left = {}, {}
    targets = sorted(targets, key=lambda target: target.leaf)
    for target in targets:
        try:
            vet(column := _plan_column(target, leaf_of(target, schema.column(target.leaf)), tests_tokens))
            columns[target.name] = column
        except NotScreened as reason:
            left[target.name] = str(reason)
    for first, second in pairwise(targets):
        if first.path and first.field == second.field:
            _join_siblings(first, second, columns)

    lists = {name for name, column in columns.items() if column.leaf.depth == 1}
    linkable = [column for column in columns.values() if all(link.other in lists for link in column.links)]
    kept = {column.name for column in linkable}
    kept -= without_partner(linkable, kept)
    left.update({name: Left.PARTNER_DECODED for name in columns if name not in kept})
    return ScreenPlan({name: column for name, column in columns.items() if name in kept}, left)


def _join_siblings(first: Target, second: Target, columns: dict[str, ColumnPlan]) -> None:
    if column := columns.get(first.name):
        columns[first.name] = replace(column, siblings=(*column.siblings, second.name))
    if column := columns.get(second.name):
        shared_steps = list(map(eq, first.path, second.path)).index(False)
        columns[second.name] = replace(column, siblings=(first.name,), fork=column.leaf.structs[shared_steps])


def without_partner(columns: Iterable[ColumnPlan], present: Collection[str]) -> set[str]:
    """The columns that depend, directly or through others, on one that is not present."""
    dependent = [column for column in columns if column.links or column.siblings or column.token_tests]
    orphans: set[str] = set()
    while found := {
        column.name
        for column in dependent
        if column.name not in orphans
        and any(name not in present or name in orphans for name in column.partners)
    }:
        orphans |= found
    return orphans


def _plan_column(target: Target, leaf: Leaf, tests_tokens: bool) -> ColumnPlan:
    token_tests = []
    for rule in target.rules:
        if rule.depth in _depths(rule, leaf):
            continue
        from datacheck.screen.tokens import plan_token_test

        if not (tests_tokens and (test := plan_token_test(rule))):
            raise NotScreened(Left.RULE.named(rule.reason))
        token_tests.append(test)
    if target.question and len(target.question.matching) > MAX_ALLOWED:
        raise NotScreened(Left.MEASURED)

    not_null = {rule.depth for rule in target.rules_of(rules.NotNull)}
    # pyarrow refuses a fixed-size list of any other size, and its versions differ on null ones.
    not_null |= {depth for depth, size in enumerate(leaf.fixed_sizes) if size is not None}
    links = _plan_links(target)
    if leaf.depth and any(link.kind != "same_length" for link in links):
        not_null.add(1)
    return ColumnPlan(
        name=target.name,
        leaf=leaf,
        not_null=frozenset(not_null),
        lengths=tuple(_plan_lengths(target, depth, size) for depth, size in enumerate(leaf.fixed_sizes)),
        values=plan_values(target, leaf),
        padding=plan_padding(target, leaf),
        links=links,
        question=target.question,
        token_tests=tuple(token_tests),
    )


def _depths(rule: rules.Rule, leaf: Leaf) -> Collection[int]:
    """The depths at which the kernels can check this rule on such a leaf."""
    kind = "" if leaf.dtype is None else leaf.dtype.kind
    holds_integers, is_list = kind in ("i", "u") and leaf.width >= 4, leaf.depth == 1
    match rule:
        case rules.NotNull():
            return range(leaf.depth + 1)
        case rules.Length():
            return range(leaf.depth)
        case rules.Within() if kind:
            return (leaf.depth,)
        case rules.Finite() | rules.Whole() if kind == "f":
            return (leaf.depth,)
        case rules.KnownString() if leaf.meaning == "text":
            return (leaf.depth,)
        case rules.SumsToLength() if holds_integers and leaf.depth <= 1:
            return (0,)
        case rules.EnoughIds() | rules.SameLength() if is_list:
            return (0,)
        case rules.PaddingSide() if is_list:
            return (1,)
        case rules.OffsetsStart() | rules.OffsetsOrder() | rules.OffsetsEnd() | rules.EmptyBag():
            return (0, 1) if is_list and holds_integers else ()
    return ()


def _plan_lengths(target: Target, depth: int, fixed_size: int | None) -> tuple[int, int]:
    ranges = [(rule.low, rule.high) for rule in target.rules_of(rules.Length) if rule.depth == depth]
    ranges.append((0, MAX_LENGTH) if fixed_size is None else (fixed_size, fixed_size))
    return min(max(low for low, _ in ranges), MAX_LENGTH), min(high for _, high in ranges)


def _plan_links(target: Target) -> tuple[Link, ...]:
    """One link stands for all the offsets rules towards a column, and checks start, order and end."""
    no_empty = {rule.other for rule in target.rules_of(rules.EmptyBag)}
    links = [Link(rule.other, "same_length") for rule in target.rules_of(rules.SameLength)]
    links += [Link(rule.other, "sum") for rule in target.rules_of(rules.SumsToLength)]
    links += [
        Link(rule.other, "offsets", rule.include_last, rule.other not in no_empty)
        for rule in target.rules
        if isinstance(rule, rules.OffsetsRule)
    ]
    return tuple(dict.fromkeys(links))
