"""Rules: a declaration bound to the types of one file, as plain data that every backend can run.

A column is a tree of *items*. The items at depth 0 are its rows, those at depth 1 the elements of the
rows' lists, and so on down to the values. Each rule marks items at one depth, for one reason.
Only `NotNull` marks a null; every other rule abstains on one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from datacheck.findings import Reason, Severity

if TYPE_CHECKING:
    from datacheck.schema.members import IntegerSet, StringSet


@dataclass(frozen=True)
class Rule:
    column: str
    reason: Reason
    severity: Severity
    depth: int

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns that must be at hand to run it."""
        return (self.column,)


@dataclass(frozen=True)
class NotNull(Rule):
    """Marks null items."""


@dataclass(frozen=True)
class Finite(Rule):
    """Marks NaN and the infinities of a float column."""


@dataclass(frozen=True)
class Whole(Rule):
    """Marks the values of a float column that are fractional, NaN or infinite."""


@dataclass(frozen=True)
class Within(Rule):
    """Marks numbers outside `low..high`, or absent from `members`, unless they are in `allow`.

    The bounds and `allow` are exact in the column's own type: ints for an integer column, floats (perhaps
    infinite) for a float column. `low > high` admits nothing. With `members`, the bounds lie within the
    set's own, so a value between them can be looked up by its 64 bits whatever its sign.
    A float column ignores NaN, and with `ignores` also what `Finite` or `Whole` marks.
    """

    low: int | float
    high: int | float
    allow: tuple[int | float, ...] = ()
    members: IntegerSet | None = None
    ignores: Literal["nan", "not_finite", "not_integer"] = "nan"


@dataclass(frozen=True)
class KnownString(Rule):
    """Marks strings that are in neither `members` nor `allow`."""

    members: StringSet
    allow: tuple[str, ...] = ()


@dataclass(frozen=True)
class Length(Rule):
    """Marks lists whose length is outside `low..high`. Each side is its own rule, as the reasons differ."""

    low: int = 0
    high: int = 2**63 - 1


@dataclass(frozen=True)
class EnoughIds(Rule):
    """Marks innermost lists with fewer than `least` elements that are not `padding` (a null is not)."""

    padding: int | float | str
    least: int


@dataclass(frozen=True)
class PaddingSide(Rule):
    """Marks padding with a real id after it (`right`) or before it (`left`) in its innermost list."""

    padding: int | float | str
    side: Literal["left", "right"]


@dataclass(frozen=True)
class PairRule(Rule):
    """A rule between two columns. It abstains where either side is null."""

    other: str

    @property
    def reads(self) -> tuple[str, ...]:
        return self.column, self.other


@dataclass(frozen=True)
class SameLength(PairRule):
    """Marks lists whose length differs from that of the list in the same place in `other`.

    Below depth 0 it abstains inside lists whose lengths already differ.
    """


@dataclass(frozen=True)
class SumsToLength(PairRule):
    """Marks rows whose integer, or the exact sum of whose list of integers, is not the length of `other`.

    It abstains on a row that holds a null or a negative number.
    """


@dataclass(frozen=True)
class OffsetsRule(PairRule):
    """A rule on a list of integer offsets into the list `other`. It abstains on a row with a null offset."""

    include_last: bool


@dataclass(frozen=True)
class OffsetsStart(OffsetsRule):
    """Marks rows whose first offset is not 0, or that have no offset although `other` has elements."""


@dataclass(frozen=True)
class OffsetsOrder(OffsetsRule):
    """Marks offsets that are below the one before."""


@dataclass(frozen=True)
class OffsetsEnd(OffsetsRule):
    """Marks rows whose last offset differs from (`include_last`) or exceeds the length of `other`."""


@dataclass(frozen=True)
class EmptyBag(OffsetsRule):
    """Marks offsets equal to the next, or, for the last without `include_last`, to the length of `other`."""


@dataclass(frozen=True)
class Condition(Rule):
    """Marks rows where a condition that the host evaluates is false. For a check, `column` holds its name."""

    sql: str
    columns: tuple[str, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        return self.columns
