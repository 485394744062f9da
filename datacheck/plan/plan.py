"""A contract bound to one layout of columns: the rules to run, and the findings that need no scan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from datacheck.columns.arrow import columns_of
from datacheck.columns.column import Columns
from datacheck.columns.shape import Shape, stored_type, type_name
from datacheck.findings import Finding
from datacheck.plan.contract import Contract
from datacheck.plan.undeclared import undeclared_columns
from datacheck.rules import Condition, Rule, binders_for
from datacheck.rules.binding import Binding, missing_column
from datacheck.rules.conditions import bind_checks
from datacheck.rules.resting import RestingRule
from datacheck.schema.declaration import Declaration, matches
from datacheck.schema.lint import lint_column, stored_integers, stored_type_against_trainer
from datacheck.schema.spec import ColumnSpec
from datacheck.schema.tokens import LabelColumn, TokenColumn, token_columns

if TYPE_CHECKING:
    from datacheck.rules.keyed import KeyedStore


@dataclass(eq=False)
class Plan:
    contract: Contract
    shapes: dict[str, Shape]  # every column that is there
    unstored: Collection[str] = ()  # the columns that come from a partition's folder
    declared: dict[Rule, str] = field(default_factory=dict)  # each rule, and what it declares in words
    findings: list[Finding] = field(default_factory=list)
    keyed: dict[str, KeyedStore] = field(default_factory=dict)  # for each column that is one key of a store
    types: dict[str, str] = field(default_factory=dict)  # of the declared columns; "" if nothing is stored
    tokens: dict[str, TokenColumn] = field(default_factory=dict)

    @property
    def rules(self) -> Collection[Rule]:
        return self.declared.keys()

    @property
    def columns(self) -> Collection[str]:
        """The declared columns that are there."""
        return self.types.keys()

    def rules_by_column(self) -> dict[str, list[Rule]]:
        """Without the conditions, which belong to no one column."""
        by_column: dict[str, list[Rule]] = {}
        for rule in self.rules:
            if not isinstance(rule, Condition):
                by_column.setdefault(rule.column, []).append(rule)
        return by_column

    def stored_for(self, names: Iterable[str]) -> list[Shape]:
        """The stored columns that these are, or are unpacked from."""
        sources = (self.keyed[name].reads if name in self.keyed else [name] for name in names)
        return [self.shapes[name] for name in dict.fromkeys(chain.from_iterable(sources))]

    def unpacked(self, stored: Columns, names: Iterable[str]) -> Columns:
        """The stored columns, and beside them those of the names that are keys of a store."""
        columns = dict(stored)
        for store in {self.keyed[name] for name in names if name in self.keyed}:
            if all(name in stored for name in store.reads):
                columns |= store.unpack(stored)
        return columns

    def view(self, field: Callable[[int], pa.Array], names: Collection[str]) -> Columns:
        """These columns of some Arrow data, given its top-level fields by index."""
        return self.unpacked(columns_of(field, self.stored_for(names)), names)


def make_plan(contract: Contract, shapes: Iterable[Shape], unstored: Collection[str] = ()) -> Plan:
    shapes = list(shapes)
    plan = Plan(contract, {shape.name: shape for shape in shapes}, unstored)
    for name in contract.schema.names:
        if (spec := contract.schema.column(name)) and spec.keyed and name in plan.shapes:
            from datacheck.rules.keyed import KeyedStore

            _bind_keyed(plan, KeyedStore(name, spec.keyed))
    deferred = [
        each.declare(shapes) for declaration in contract.declarations for each in declaration.deferred
    ]
    plan.findings += [finding for declaration in deferred for finding in declaration.findings]
    plan.tokens = token_columns([*contract.declarations, *deferred], plan.shapes)
    for declaration in (*contract.declarations, *deferred):
        earlier = len(plan.findings)
        for name in _declared_columns(plan, declaration):
            _bind_column(plan, declaration, name)
        severity = partial(contract.severity, declaration, reason="check")
        for bound in bind_checks(declaration, plan.shapes, severity):
            if isinstance(bound, Finding):
                plan.findings.append(bound)
            else:
                plan.declared[bound] = bound.words
        # Each declaration speaks for itself, so a schema cannot excuse what the trainer needs.
        plan.findings[earlier:] = [
            finding for finding in plan.findings[earlier:] if not _is_of_optional(plan, declaration, finding)
        ]

    for name, shape in plan.shapes.items():
        if name in plan.types and name not in unstored and pa.types.is_integer(shape.type):
            plan.findings += stored_integers(contract.schema, contract.trainer, name, type_name(shape.type))

    repeated = {name for name, times in Counter(shape.name for shape in shapes).items() if times > 1}
    used = {*plan.columns, *(name for rule in plan.rules for name in rule.reads)}
    plan.findings += undeclared_columns([*contract.declarations, *deferred], plan.shapes, {*used, *unstored})
    for name in repeated & used:
        message = "Several columns have this name, so it is unclear which one a trainer reads."
        plan.findings.append(Finding.error("wrong_type", message, column=name))
    declared = _without_overlap(plan.declared)
    plan.declared = {
        rule.among(declared) if isinstance(rule, RestingRule) else rule: words
        for rule, words in declared.items()
    }
    return plan


def _is_of_optional(plan: Plan, declaration: Declaration, finding: Finding) -> bool:
    """Whether it misses an optional column or pattern, or a field of an optional column that is absent."""
    if finding.code != "missing_column" or finding.column is None:
        return False
    steps = finding.column.split(".")
    names = (".".join(steps[:count]) for count in range(1, len(steps) + 1))
    absent = (declaration.keys_of(name) or {} for name in names if name not in plan.shapes)
    return any(ColumnSpec(optional=keys.get("optional")).optional for keys in absent)


def _declared_columns(plan: Plan, declaration: Declaration) -> list[str]:
    exact = set(declaration.names)
    # A pattern stands for values, so it passes over a struct to its fields.
    matched = [
        name for name, shape in plan.shapes.items() if name in exact or not pa.types.is_struct(shape.type)
    ]
    plan.findings += [
        missing_column(name, plan.shapes) for name in declaration.names if name not in plan.shapes
    ]
    for pattern in declaration.patterns:
        if not any(matches(pattern, name) for name in matched):
            plan.findings.append(
                Finding.error("missing_column", f"No column matches {pattern!r}.", column=pattern)
            )
    return [name for name in matched if declaration.column(name) is not None]


def _bind_column(plan: Plan, declaration: Declaration, name: str) -> None:
    spec, shape = declaration.column(name), plan.shapes[name]
    assert spec is not None
    if name in plan.keyed:  # the nulls of a store are reported once, on the stored columns
        spec = replace(spec, nullable=True, nullable_elements=True)
    if declaration is plan.contract.trainer and (own := plan.contract.schema.column(name)):
        # `allow` says what the trainer never looks up, so it holds for the trainer's table too.
        if own.allow and plan.contract.may_allow(name):
            spec = replace(spec, allow=(*(spec.allow or ()), *own.allow))
        plan.findings += stored_type_against_trainer(
            plan.contract.schema, declaration, name, type_name(shape.type)
        )
    if spec.labels_of:
        ignored = LabelColumn.of(name, spec.labels_of).ignore
        spec = replace(spec, allow=tuple(dict.fromkeys([*(spec.allow or ()), ignored])))
    _bind(plan, declaration, spec, shape)
    has_type = not (name in plan.unstored or pa.types.is_null(shape.type) or pa.types.is_struct(shape.type))
    plan.types[name] = stored_type(shape) if has_type else ""

    # A column that only patterns declare could not be linted before its name was known.
    matching = [pattern for pattern in declaration.patterns if matches(pattern, name)]
    was_linted = name in declaration.names or (
        len(matching) == 1 and matching[0] in declaration.standalone_keys
    )
    if matching and not was_linted:
        plan.findings += lint_column(declaration, name, spec)
    if pa.types.is_struct(shape.type):
        _bind_fields(plan, declaration, spec, shape)


def _bind(plan: Plan, declaration: Declaration, spec: ColumnSpec, shape: Shape) -> None:
    binding = Binding(
        declaration.source,
        spec,
        declaration.vocabulary_of(shape.name),
        partial(plan.contract.severity, declaration, shape.name),
        shape,
        plan.shapes,
        is_stored=shape.name not in plan.unstored,
        declarations=plan.contract.declarations,
        tokens=plan.tokens,
        padded_sides=plan.contract.habits.padded_sides,
        without_targets=plan.contract.habits.without_targets,
    )
    for bind in binders_for(spec):
        bind(binding)
    plan.declared |= binding.declared
    plan.findings += binding.findings


def _bind_fields(plan: Plan, declaration: Declaration, spec: ColumnSpec, struct: Shape) -> None:
    """Declaring a struct declares its fields, with its own keys on nulls and finiteness."""
    inherited = ColumnSpec(
        nullable=spec.nullable, nullable_elements=spec.nullable_elements, finite=spec.finite
    )
    for name, shape in plan.shapes.items():
        is_child = shape.field == struct.field and shape.path and shape.path[:-1] == struct.path
        if is_child and declaration.column(name) is None:
            _bind(plan, declaration, inherited, shape)
            plan.types.setdefault(name, "")
            _bind_fields(plan, declaration, inherited, shape)


def _bind_keyed(plan: Plan, store: KeyedStore) -> None:
    if not store.fits(plan.shapes):
        message = f"`keyed` needs lists of integers, and of strings for `names`, in {', '.join(store.reads)}."
        plan.findings.append(Finding.error("wrong_type", message, column=store.values))
        return
    for shape in store.shapes(plan.shapes[store.values]):
        plan.shapes[shape.name], plan.keyed[shape.name] = shape, store
    rule = store.rule(plan.contract.severity(plan.contract.schema, store.bags, "length_mismatch"))
    plan.declared[rule] = rule.words


def _without_overlap(declared: dict[Rule, str]) -> dict[Rule, str]:
    """Where two declarations bound the same thing, keep one rule that is as strict as both."""
    kept: dict[object, tuple[Rule, str]] = {}
    for rule, words in declared.items():
        topic = type(rule), rule.column, rule.reason, rule.severity, rule.depth
        if topic not in kept:
            kept[topic] = rule, words
            continue
        earlier, earlier_words = kept[topic]
        if (both := earlier.joined(rule)) is None:
            kept[rule] = rule, words
        elif both != earlier:
            kept[topic] = both, words if both == rule else f"{earlier_words} and {words}"
    # What fails a row under one declaration need not also warn under the other.
    rules = dict(kept.values())
    return {
        rule: words
        for rule, words in rules.items()
        if rule.severity == "error" or replace(rule, severity="error") not in rules
    }
