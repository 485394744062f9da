"""What some columns of a file need of the kernels, whichever row group is at hand."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from datacheck import rules
from datacheck.gpu.checks import KernelPlan
from datacheck.gpu.device import Device
from datacheck.gpu.values import value_test_words
from datacheck.screen.base import Left, NotScreened
from datacheck.screen.plan import KINDS, ColumnPlan
from datacheck.screen.values import MAX_LENGTH, ValueTest

# The rules on whole rows, which the backend's own kernels run, and why a column that breaks one is left.
ROW_RULES: dict[type[rules.Rule], Left] = {
    rules.Length: Left.SUSPECT_LENGTH,
    rules.EnoughIds: Left.SUSPECT_PADDING,
    rules.PaddingSide: Left.SUSPECT_PADDING,
    rules.SameLength: Left.SUSPECT_LENGTH_MISMATCH,
    rules.SumsToLength: Left.SUSPECT_LENGTH_MISMATCH,
    rules.OffsetsStart: Left.SUSPECT_OFFSETS,
    rules.OffsetsOrder: Left.SUSPECT_OFFSETS,
    rules.OffsetsEnd: Left.SUSPECT_OFFSETS,
    rules.EmptyBag: Left.SUSPECT_OFFSETS,
}


class Nesting(NamedTuple):
    """A scalar column or a list of scalars, as a `Chunk` in native/pages.cuh has it."""

    is_list: bool
    optional_rows: bool  # as the Parquet schema has it
    optional_elements: bool
    accepts_null_rows: bool  # as the rules have it
    accepts_null_elements: bool

    @classmethod
    def of(cls, column: ColumnPlan) -> Nesting:
        leaf, is_list = column.leaf, bool(column.leaf.depth)
        optional = bool(leaf.null_levels(0)), is_list and bool(leaf.null_levels(1))
        return cls(is_list, *optional, 0 not in column.not_null, 1 not in column.not_null)


def vet_for_the_gpu(column: ColumnPlan) -> None:
    """The kernels know numbers of 32 and 64 bits, as scalars and in lists, and count for no gate."""
    leaf = column.leaf
    if leaf.meaning != "number" or leaf.width < 4 or leaf.depth > 1 or leaf.structs:
        raise NotScreened(Left.NOT_ON_THE_GPU)
    if column.question:
        raise NotScreened(Left.MEASURED)


class Selection:
    """Every column that one of these is linked to is among them.

    A test on a page is quick, but cannot tell which row is at fault. So with `names_rows`, the pages accept
    every value and null, and the same tests run as rules on the rows once those are laid out.
    """

    def __init__(
        self, columns: Sequence[ColumnPlan], declared: Mapping[str, Sequence[rules.Rule]], *, names_rows: bool
    ) -> None:
        self.names_rows = names_rows
        self.columns = list(map(_accepting_all, columns)) if names_rows else columns
        row_rules: list[rules.Rule] = []
        for column in columns:
            # The plan's bounds cover every declared length, and the size of a fixed-size list too.
            if column.lengths and column.lengths[0] != (0, MAX_LENGTH):
                row_rules.append(rules.Length(column.name, "too_long", "error", 0, *column.lengths[0]))
            row_rules += (
                rule for rule in declared[column.name] if type(rule) in ROW_RULES.keys() - {rules.Length}
            )
            if names_rows:
                row_rules += _page_tests_as_rules(column)
        self.row_plan = KernelPlan(row_rules)
        self._tests: dict[int, tuple[list[list[int]], list[int]]] = {}

    def page_tests(self, device: Device) -> tuple[list[list[int]], list[int]]:
        """Each column's words of a `Chunk` (native/pages.cuh) from `kind` on, and all allowed values."""
        if device.index not in self._tests:
            tests: list[list[int]] = []
            allowed: list[int] = []
            for column in self.columns:
                values, kind = column.values, column.leaf.kind
                assert isinstance(values, ValueTest)
                test, allow = value_test_words(
                    np.dtype(kind),
                    values.low,
                    values.high,
                    values.allow,
                    values.members,
                    device.address_of,
                    whole=values.whole,
                    accepts_nan=values.accepts_nan,
                )
                tests.append([KINDS.index(kind), *Nesting.of(column), len(allowed), *test])
                allowed += allow
            self._tests[device.index] = tests, allowed
        return self._tests[device.index]


def _accepting_all(column: ColumnPlan) -> ColumnPlan:
    anything = ValueTest(-math.inf, math.inf, (), None, whole=False, accepts_nan=True, can_refuse=False)
    return replace(column, values=anything, not_null=frozenset())


def _page_tests_as_rules(column: ColumnPlan) -> Iterator[rules.Rule]:
    """Together they mark at least what the tests on pages refuse."""
    name, depth, test = column.name, column.leaf.depth, column.values
    assert isinstance(test, ValueTest)
    yield rules.Within(name, "out_of_range", "error", depth, test.low, test.high, test.allow, test.members)
    if column.leaf.kind.startswith("float"):
        if test.whole:
            yield rules.Whole(name, "not_integer", "error", depth)
        elif not test.accepts_nan:
            yield rules.Finite(name, "not_finite", "error", depth)
    for null_depth in column.not_null:
        yield rules.NotNull(name, "null_value", "error", null_depth)


def linked_sets(columns: Sequence[ColumnPlan]) -> list[set[str]]:
    """The smallest sets of columns that can be screened apart from the others."""
    set_of = {column.name: {column.name} for column in columns}
    for column in columns:
        for link in column.links:
            joined = set_of[column.name] | set_of[link.other]
            set_of.update(dict.fromkeys(joined, joined))
    return list({id(names): names for names in set_of.values()}.values())
