"""From what is declared of one column, and its stored type, to rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa

from datacheck import rules
from datacheck.columns import numbers
from datacheck.columns.shape import Shape, is_text, number_type, stored_type, type_name
from datacheck.errors import did_you_mean
from datacheck.findings import Finding, Reason
from datacheck.plan.contract import Contract
from datacheck.schema.declaration import Declaration
from datacheck.schema.lint import holds_ids, too_narrow
from datacheck.schema.spec import ColumnSpec
from datacheck.schema.vocabulary import Vocabulary

R = TypeVar("R", bound=rules.Rule)


def missing(name: str, shapes: Mapping[str, Shape], needed_by: str = "") -> Finding:
    message = f"The column {name!r}{needed_by} is not there.{did_you_mean(name, shapes)}"
    return Finding.error("missing_column", message, column=name)


@dataclass
class Binding:
    """After `bind`, `declared` maps each rule to what it declares, in words."""

    contract: Contract
    declaration: Declaration
    spec: ColumnSpec
    shape: Shape
    shapes: Mapping[str, Shape]
    is_stored: bool  # false for a partition column, whose type is only our guess
    declared: dict[rules.Rule, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def bind(self) -> Binding:
        self._nulls()
        has_values = not pa.types.is_null(self.shape.type)
        if has_values:
            self._stored_type()
            self._values()
        if has_values or self.shape.depth:
            self._lengths()
            self._relations()
        return self

    def _add(self, kind: type[R], reason: Reason, depth: int, declared: str, *options: Any) -> None:
        severity = self.contract.severity(self.declaration, self.shape.name, reason)
        self.declared[kind(self.shape.name, reason, severity, depth, *options)] = declared

    def _fails(self, reason: Reason) -> bool:
        return self.contract.severity(self.declaration, self.shape.name, reason) == "error"

    def _wrong_type(self, needs: str) -> None:
        message = f"It is stored as {stored_type(self.shape)}, but {needs}."
        self.findings.append(Finding.error("wrong_type", message, column=self.shape.name))

    def _nulls(self) -> None:
        if not self.spec.nullable:
            self._add(rules.NotNull, "null_value", 0, "no nulls")
        if not self.spec.nullable_elements:
            for depth in range(1, self.shape.depth + 1):
                self._add(rules.NotNull, "null_element", depth, "no null elements")

    def _stored_type(self) -> None:
        spec, stored = self.spec, type_name(self.shape.type)
        # A folder's name has no width, but it is either a number or not.
        is_judged = self.is_stored or stored == "string"
        if is_judged and spec.dtype and stored not in spec.dtype:
            self._wrong_type(f"{self.declaration.source} needs {' or '.join(spec.dtype)}")
        elif self.is_stored and spec.expected_dtype and stored not in spec.expected_dtype:
            expected = [name for name in spec.expected_dtype if name[1:] not in spec.expected_dtype]
            message = (
                f"It is declared as {' or '.join(expected)} but stored as {stored}. "
                "Its values are checked as stored."
            )
            self.findings.append(Finding.warning("ambiguous_declaration", message, column=self.shape.name))

    def _values(self) -> None:
        spec, depth, dtype = self.spec, self.shape.depth, number_type(self.shape.type)
        vocabulary = self.declaration.vocabulary_of(self.shape.name)
        is_float = dtype is not None and dtype.kind == "f"
        ignores: Literal["nan", "not_finite", "not_integer"] = "nan"
        if is_float and vocabulary:
            self._add(rules.Whole, "not_integer", depth, "whole numbers")
            ignores = "not_integer" if self._fails("not_integer") else "nan"
        elif is_float and spec.finite is not False:
            self._add(rules.Finite, "not_finite", depth, "finite numbers")
            # A rule that only warns must not shelter a value from one that fails.
            ignores = "not_finite" if self._fails("not_finite") or not self._fails("out_of_range") else "nan"

        if vocabulary:
            self._vocabulary(vocabulary, ignores)
        if spec.min is not None or spec.max is not None:
            if dtype is None:
                self._wrong_type("`min` and `max` need numbers")
            else:
                low, high = numbers.bounds_in(dtype, spec.min, spec.max)
                allow = numbers.values_in(dtype, spec.allow or ())
                self._add(
                    rules.Within,
                    "out_of_range",
                    depth,
                    _between(spec.min, spec.max),
                    low,
                    high,
                    allow,
                    None,
                    ignores,
                )
        if dtype is not None and not vocabulary and spec.cast_to:
            self._narrowing(dtype, spec.cast_to, ignores)

    def _narrowing(self, dtype: numbers.Dtype, cast_to: str, ignores: str) -> None:
        """With no vocabulary to vouch for them, the values themselves must survive the trainer's cast."""
        if survivors := numbers.survives_cast(dtype, cast_to):
            declared = f"values that fit {cast_to}"
            self._add(rules.Within, "out_of_range", self.shape.depth, declared, *survivors, (), None, ignores)

    def _vocabulary(self, vocabulary: Vocabulary, ignores: str) -> None:
        name, depth, allowed = self.shape.name, self.shape.depth, self.spec.allow or ()
        dtype, stored = number_type(self.shape.type), type_name(self.shape.type)
        if is_text(self.shape.type) and vocabulary.strings:
            allow = tuple(map(str, allowed))
            self._add(
                rules.KnownString, "out_of_vocabulary", depth, str(vocabulary), vocabulary.strings, allow
            )
        elif dtype is None or vocabulary.ids is None:
            cause = f" ({vocabulary.not_integers})" if vocabulary.not_integers else ""
            self._wrong_type(
                f"its vocabulary holds {'strings' if vocabulary.ids is None else 'integers'}{cause}"
            )
        else:
            options = (
                *numbers.ids_in(dtype, vocabulary.ids),
                numbers.values_in(dtype, allowed),
                vocabulary.members,
            )
            self._add(rules.Within, "out_of_vocabulary", depth, str(vocabulary), *options, ignores)
            if dtype.kind == "f":
                message = (
                    f"Its ids are stored as {stored}, as nulls often make them. They are checked by value."
                )
                self.findings.append(Finding.warning("float_ids", message, column=name))
            declared = [other for other in self.spec.dtype or () if holds_ids(other, vocabulary)]
            is_judged_here = stored in self.spec.dtype and declared if self.spec.dtype else dtype.kind == "f"
            if is_judged_here and not holds_ids(stored, vocabulary):
                self.findings.append(too_narrow(name, f"The stored type {stored}", stored, vocabulary))

    def _lengths(self) -> None:
        levels = self.spec.length or ()
        if len(levels) > self.shape.depth:
            self._wrong_type(
                f"`length` needs {'a list' if len(levels) == 1 else f'{len(levels)} levels of lists'}"
            )
        for depth, level in enumerate(levels[: self.shape.depth]):
            declared = f"length {_between(level.min, level.max)}"
            if level.min:
                self._add(rules.Length, "too_short", depth, declared, min(level.min, 2**63 - 1))
            if level.max is not None:
                self._add(rules.Length, "too_long", depth, declared, 0, min(level.max, 2**63 - 1))
        if (
            (padding := self.spec.padding)
            and (padding.side or padding.min_ids)
            and not pa.types.is_null(self.shape.type)
        ):
            self._padding(padding.id, padding.side, padding.min_ids)

    def _padding(self, declared_id: Any, side: str | None, least: int | None) -> None:
        depth, dtype = self.shape.depth, number_type(self.shape.type)
        if not depth or not (
            is_text(self.shape.type) or (dtype is not None and isinstance(declared_id, int))
        ):
            self._wrong_type(f"`padding` needs a list that can hold {declared_id!r}")
            return
        held = (str(declared_id),) if dtype is None else numbers.values_in(dtype, [declared_id])
        if side and held:
            self._add(
                rules.PaddingSide,
                "misplaced_padding",
                depth,
                f"padding {declared_id!r} on the {side}",
                held[0],
                side,
            )
        if least:
            declared = f"at least {least} ids that are not padding"
            if held:
                self._add(rules.EnoughIds, "too_short", depth - 1, declared, held[0], least)
            else:  # the type cannot hold the padding, so every element is an id
                self._add(rules.Length, "too_short", depth - 1, declared, least)

    def _relations(self) -> None:
        spec, depth = self.spec, self.shape.depth
        is_integer = pa.types.is_integer(self.shape.type)
        if spec.same_length_as not in (None, self.shape.name):
            if not depth:
                self._wrong_type("`same_length_as` needs a list")
            for other in self._list_named(spec.same_length_as):
                for level in range(min(depth, other.depth)):
                    self._add(
                        rules.SameLength, "length_mismatch", level, f"as long as {other.name}", other.name
                    )
        if spec.lengths and (not is_integer or depth > 1):
            self._wrong_type("`lengths` needs integers, or a list of them")
        elif spec.lengths:
            low, high = numbers.bounds_in(np.dtype(type_name(self.shape.type)), 0, None)
            self._add(rules.Within, "negative_length", depth, "0 or more", low, high)
            for other in self._list_named(spec.lengths.of):
                declared = f"{'sums to' if depth else 'equals'} the length of {other.name}"
                self._add(rules.SumsToLength, "length_mismatch", 0, declared, other.name)
        if spec.offsets and (not is_integer or depth != 1):
            self._wrong_type("`offsets` needs a list of integers")
        elif spec.offsets:
            for other in self._list_named(spec.offsets.of):
                self._offsets(
                    other.name, bool(spec.offsets.include_last), spec.offsets.allow_empty is not False
                )

    def _offsets(self, of: str, include_last: bool, allow_empty: bool) -> None:
        end = f"the last offset {'equals' if include_last else 'is at most'} the length of {of}"
        self._add(rules.OffsetsStart, "offsets_start", 0, "offsets start at 0", of, include_last)
        self._add(rules.OffsetsOrder, "offsets_order", 1, "offsets never decrease", of, include_last)
        self._add(rules.OffsetsEnd, "offsets_end", 0, end, of, include_last)
        if not allow_empty:
            self._add(rules.EmptyBag, "empty_bag", 1, "no empty bags", of, include_last)

    def _list_named(self, name: str | None) -> Iterator[Shape]:
        """The list column that a rule refers to, unless there is a finding instead."""
        assert name is not None
        if name not in self.shapes:
            self.findings.append(missing(name, self.shapes, f", which {self.shape.name!r} refers to,"))
        elif (other := self.shapes[name]).depth:
            yield other
        elif not pa.types.is_null(other.type):
            message = f"It is stored as {stored_type(other)}, but {self.shape.name!r} refers to it as a list."
            self.findings.append(Finding.error("wrong_type", message, column=name))


def _between(low: object, high: object) -> str:
    if low is None or high is None:
        return f"at most {high}" if low is None else f"at least {low}"
    return f"exactly {low}" if low == high else f"{low}..{high}"
