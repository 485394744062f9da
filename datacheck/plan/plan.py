"""A contract bound to one layout of columns: the rules to run, and the findings that need no scan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from datacheck.columns.arrow import flatten, to_arrow
from datacheck.columns.column import Column, Columns, Indices
from datacheck.columns.shape import Shape, shapes_of, stored_type
from datacheck.findings import Finding
from datacheck.measures import Measure, measures_for
from datacheck.plan.contract import Contract
from datacheck.rules import Condition, Length, Rule, Within
from datacheck.rules.binding import Binding, missing
from datacheck.rules.keyed import KeyedStore
from datacheck.schema.conditions import parse_condition
from datacheck.schema.declaration import Declaration, ForeignCheck, matches
from datacheck.schema.lint import lint_column
from datacheck.schema.spec import ColumnSpec


class Evaluator(Protocol):
    """Runs, on the host, a rule that no backend knows."""

    def offenders(self, columns: Columns) -> Indices:
        """The ascending rows that break it."""
        ...


@dataclass(eq=False)
class Plan:
    contract: Contract
    shapes: dict[str, Shape]  # every column that is there
    columns: list[str] = field(default_factory=list)  # the declared ones among them
    declared: dict[Rule, str] = field(default_factory=dict)  # each rule, and what it declares in words
    evaluators: dict[Rule, Evaluator] = field(default_factory=dict)  # for the `Condition` rules
    measures: list[Measure] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    keyed: dict[str, KeyedStore] = field(default_factory=dict)  # for each column that is one key of a store
    types: dict[str, str] = field(default_factory=dict)  # of the declared columns; "" if nothing is stored

    @property
    def rules(self) -> Collection[Rule]:
        return self.declared.keys()

    def stored_for(self, names: Iterable[str]) -> list[Shape]:
        """The stored columns that these are, or are unpacked from."""
        stored = {
            source for name in names for source in (self.keyed[name].reads if name in self.keyed else [name])
        }
        return [self.shapes[name] for name in stored]

    def view(self, field: Callable[[int], pa.Array], names: Collection[str]) -> dict[str, Column]:
        """These columns of a batch, given its top-level fields by index."""
        columns = {shape.name: flatten(field(shape.field), shape.path) for shape in self.stored_for(names)}
        for store in {self.keyed[name] for name in names if name in self.keyed}:
            columns |= store.unpack(columns)
        return columns


def make_plan(
    contract: Contract, shapes: Iterable[Shape], *, unstored: Collection[str] = (), profile: bool = False
) -> Plan:
    """`unstored` names the columns that come from a partition's folder."""
    shapes = list(shapes)
    repeated = {name for name, times in Counter(shape.name for shape in shapes).items() if times > 1}
    plan = Plan(contract, {shape.name: shape for shape in shapes})
    for name in contract.schema.names:
        if (spec := contract.schema.column(name)) and spec.keyed and name in plan.shapes:
            _bind_keyed(plan, KeyedStore(name, spec.keyed))
    deferred = [
        each.declare(shapes) for declaration in contract.declarations for each in declaration.deferred
    ]
    plan.findings += [finding for declaration in deferred for finding in declaration.findings]
    for declaration in (*contract.declarations, *deferred):
        for name in _declared_columns(plan, declaration):
            _bind_column(plan, declaration, name, name not in unstored)
        for name, sql in declaration.checks.items():
            _bind_check(plan, declaration, name, sql, tuple(dict.fromkeys(parse_condition(sql).columns())))
        for name, check in declaration.foreign_checks.items():
            _bind_check(plan, declaration, name, check.description, check.columns)
    plan.columns = list(plan.types)
    for name in repeated & {*plan.columns, *(name for rule in plan.rules for name in rule.reads)}:
        message = "Several columns have this name, so it is unclear which one a trainer reads."
        plan.findings.append(Finding.error("wrong_type", message, column=name))
    plan.declared = _without_overlap(plan.declared)
    plan.measures = measures_for(
        contract.declarations,
        {name: plan.shapes[name] for name in plan.columns},
        plan.findings,
        profile=profile,
    )
    return plan


def plan_for_schema(
    contract: Contract, schema: pa.Schema, *, unstored: Collection[str] = (), profile: bool = False
) -> Plan:
    return make_plan(contract, shapes_of(schema), unstored=unstored, profile=profile)


def _declared_columns(plan: Plan, declaration: Declaration) -> list[str]:
    exact = set(declaration.names)
    # A pattern stands for values, so it passes over a struct to its fields.
    matched = [
        name for name, shape in plan.shapes.items() if name in exact or not pa.types.is_struct(shape.type)
    ]
    plan.findings += [missing(name, plan.shapes) for name in declaration.names if name not in plan.shapes]
    for pattern in declaration.patterns:
        if not any(matches(pattern, name) for name in matched):
            plan.findings.append(
                Finding.error("missing_column", f"No column matches {pattern!r}.", column=pattern)
            )
    return [name for name in matched if declaration.column(name) is not None]


def _bind_column(plan: Plan, declaration: Declaration, name: str, is_stored: bool) -> None:
    spec, shape = declaration.column(name), plan.shapes[name]
    assert spec is not None
    if name in plan.keyed:  # the nulls of a store are reported once, on the stored columns
        spec = spec.model_copy(update={"nullable": True, "nullable_elements": True})
    if declaration is plan.contract.trainer and (own := plan.contract.schema.column(name)) and own.allow:
        # `allow` says what the trainer never looks up, so it holds for the trainer's table too.
        spec = spec.model_copy(update={"allow": (*(spec.allow or ()), *own.allow)})
    binding = Binding(plan.contract, declaration, spec, shape, plan.shapes, is_stored).bind()
    plan.declared |= binding.declared
    plan.findings += binding.findings
    has_type = is_stored and not pa.types.is_null(shape.type) and not pa.types.is_struct(shape.type)
    plan.types[name] = stored_type(shape) if has_type else ""
    matching = [pattern for pattern in declaration.patterns if matches(pattern, name)]
    if (
        matching
        and name not in declaration.names
        and (matching[1:] or matching[0] not in declaration.standalone_keys)
    ):
        plan.findings += lint_column(declaration, name, spec)  # only now is it known what these add up to
    if pa.types.is_struct(shape.type):
        _bind_fields(plan, declaration, spec, shape)


def _bind_fields(plan: Plan, declaration: Declaration, spec: ColumnSpec, struct: Shape) -> None:
    """Declaring a struct declares its fields, with its own keys on nulls and finiteness."""
    inherited = ColumnSpec(
        nullable=spec.nullable, nullable_elements=spec.nullable_elements, finite=spec.finite
    )
    for name, shape in plan.shapes.items():
        is_child = shape.field == struct.field and shape.path and shape.path[:-1] == struct.path
        if is_child and declaration.column(name) is None:
            plan.declared |= (
                Binding(plan.contract, declaration, inherited, shape, plan.shapes, True).bind().declared
            )
            plan.types.setdefault(name, "")
            _bind_fields(plan, declaration, inherited, shape)


def _bind_keyed(plan: Plan, store: KeyedStore) -> None:
    if not store.fits(plan.shapes):
        message = f"`keyed` needs lists of integers, and of strings for `names`, in {', '.join(store.reads)}."
        plan.findings.append(Finding.error("wrong_type", message, column=store.values))
        return
    for shape in store.shapes(plan.shapes[store.values]):
        plan.shapes[shape.name], plan.keyed[shape.name] = shape, store
    words = "each key once, and as many bags for each" + ", by lengths and by offsets" * bool(
        store.spec.lengths and store.spec.offsets
    )
    severity = plan.contract.severity(plan.contract.schema, store.bags, "length_mismatch")
    rule = Condition(store.bags, "length_mismatch", severity, 0, words, store.reads)
    plan.declared[rule], plan.evaluators[rule] = words, store


@dataclass(frozen=True)
class _ForeignEvaluator:
    check: ForeignCheck
    shapes: Mapping[str, Shape]

    def offenders(self, columns: Columns) -> Indices:
        table = pa.table({name: to_arrow(columns[name], self.shapes[name]) for name in self.check.columns})
        return np.flatnonzero(~self.check.passes(table))


def _evaluator(rule: Condition, declaration: Declaration, shapes: Mapping[str, Shape]) -> Evaluator:
    if foreign := declaration.foreign_checks.get(rule.column):
        return _ForeignEvaluator(foreign, shapes)
    from datacheck.rules.sql import SqlEvaluator  # loads Polars

    return SqlEvaluator(rule, shapes)


def _bind_check(plan: Plan, declaration: Declaration, name: str, sql: str, columns: tuple[str, ...]) -> None:
    if absent := [column for column in columns if column not in plan.shapes]:
        plan.findings += [
            missing(column, plan.shapes, f", which the check {name!r} reads,") for column in absent
        ]
        return
    rule = Condition(name, "check", plan.contract.severity(declaration, name, "check"), 0, sql, columns)
    try:
        plan.evaluators[rule] = _evaluator(rule, declaration, plan.shapes)
        plan.declared[rule] = sql
    except ValueError as error:
        types = ", ".join(f"{column} ({stored_type(plan.shapes[column])})" for column in columns)
        plan.findings.append(
            Finding.error("wrong_type", f"The check does not fit {types}: {error}", column=name)
        )


def _without_overlap(declared: dict[Rule, str]) -> dict[Rule, str]:
    """Where two declarations bound the same thing, keep one rule that is as strict as both."""
    kept: dict[object, tuple[Rule, str]] = {}
    for rule, words in declared.items():
        key = (
            (type(rule), rule.column, rule.reason, rule.severity, rule.depth)
            if isinstance(rule, Within | Length)
            else rule
        )
        if key not in kept:
            kept[key] = rule, words
        elif (both := _stricter(kept[key][0], rule)) is None:
            kept[rule] = rule, words
        elif both != kept[key][0]:
            kept[key] = both, words if both == rule else f"{kept[key][1]} and {words}"
    # What fails a row under one declaration need not also warn under the other.
    rules = dict(kept.values())
    return {
        rule: words
        for rule, words in rules.items()
        if rule.severity == "error" or replace(rule, severity="error") not in rules
    }


def _stricter(first: Rule, second: Rule) -> Rule | None:
    if isinstance(first, Length) and isinstance(second, Length):
        return replace(first, low=max(first.low, second.low), high=min(first.high, second.high))
    assert isinstance(first, Within) and isinstance(second, Within)
    if first.members and second.members and first.members is not second.members:
        return None
    both = dict.fromkeys(first.allow + second.allow)
    allow = tuple(value for value in both if _admits(first, value) and _admits(second, value))
    low, high = max(first.low, second.low), min(first.high, second.high)
    ignores = first.ignores if first.ignores == second.ignores else "not_finite"
    return replace(
        first, low=low, high=high, allow=allow, members=first.members or second.members, ignores=ignores
    )


def _admits(rule: Within, value: float) -> bool:
    is_member = rule.low <= value <= rule.high and (not rule.members or int(value) in rule.members)
    return is_member or value in rule.allow
