"""One declared column beside its stored type: what each family of rules binds its rules from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from datacheck.columns.shape import Shape, stored_type
from datacheck.errors import did_you_mean
from datacheck.findings import Cause, Finding, Reason, Severity
from datacheck.rules.base import Rule
from datacheck.schema.declaration import Declaration
from datacheck.schema.spec import ColumnSpec
from datacheck.schema.tokens import TokenColumn, known_ids
from datacheck.schema.vocabulary import Vocabulary

Side = Literal["left", "right"]


@dataclass
class Binding:
    source: str  # names the declaration in messages
    spec: ColumnSpec
    vocabulary: Vocabulary | None
    severity: Callable[[Reason], Severity]
    shape: Shape
    shapes: Mapping[str, Shape]  # every column that is there
    is_stored: bool  # false for a partition column, whose type is only our guess
    declarations: Sequence[Declaration] = ()  # the schema and the trainer's
    tokens: Mapping[str, TokenColumn] = field(default_factory=dict)
    # What a sample of the data has shown.
    padded_sides: Mapping[str, Side] = field(default_factory=dict)  # the usual one of each mask
    without_targets: Collection[str] = ()  # the labels in which no row has anything to learn

    declared: dict[Rule, str] = field(default_factory=dict)  # each rule, and what it declares in words
    findings: list[Finding] = field(default_factory=list)

    @property
    def has_values(self) -> bool:
        """False for Arrow's null type, which a writer gives to a column that held nothing else."""
        return not pa.types.is_null(self.shape.type)

    @property
    def has_structure(self) -> bool:
        """Whether it is known if the column holds lists."""
        return self.has_values or self.shape.depth > 0

    def add(self, kind: type[Rule], reason: Reason, depth: int, words: str, **parameters: Any) -> None:
        self.declared[kind(self.shape.name, reason, self.severity(reason), depth, **parameters)] = words

    def warn(self, kind: type[Rule], reason: Reason, depth: int, words: str, **parameters: Any) -> None:
        """As `add`, for a rule that never sets a row aside."""
        self.declared[kind(self.shape.name, reason, "warning", depth, **parameters)] = words

    def specs_of(self, name: str) -> list[ColumnSpec]:
        return [spec for each in self.declarations if (spec := each.column(name))]

    def known_ids(self) -> range | None:
        return known_ids(self.declarations, self.shape.name)

    def wrong_type(self, needs: str, cause: Cause | None = None) -> None:
        message = f"It is stored as {stored_type(self.shape)}, but {needs}."
        self.findings.append(Finding.error("wrong_type", message, column=self.shape.name, cause=cause))

    def list_named(self, name: str | None) -> Shape | None:
        """The list column that a rule refers to. If it is absent or no list, that becomes a finding."""
        assert name is not None
        if name not in self.shapes:
            self.findings.append(missing_column(name, self.shapes, f", which {self.shape.name!r} refers to,"))
            return None
        other = self.shapes[name]
        if not other.depth and not pa.types.is_null(other.type):
            message = f"It is stored as {stored_type(other)}, but {self.shape.name!r} refers to it as a list."
            self.findings.append(Finding.error("wrong_type", message, column=name))
        return other if other.depth else None


def missing_column(name: str, shapes: Mapping[str, Shape], needed_by: str = "") -> Finding:
    advice = did_you_mean(name, shapes)  # A misspelt name is a fault of its own, and is told apart.
    message = f"The column {name!r}{needed_by} is not there.{advice}"
    return Finding.error("missing_column", message, column=name, cause=None if advice else "absent_column")


def range_in_words(low: object, high: object) -> str:
    if low is None or high is None:
        return f"at most {high}" if low is None else f"at least {low}"
    return f"exactly {low}" if low == high else f"{low}..{high}"
