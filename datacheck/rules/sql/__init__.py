"""Evaluating a schema's `checks` with NumPy and Arrow's kernels.

Neither starts a thread here, so a check also runs in a forked loader worker.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array, Column, Columns, Indices
from datacheck.columns.shape import Shape, number_type
from datacheck.errors import SchemaError
from datacheck.rules.sql import casts, comparing, lists, numbers, texts
from datacheck.rules.sql.vectors import MOMENTS, Sort, Vector, both, constant, integers, of_column
from datacheck.schema.conditions import COMPARISONS, parse_condition

_FUNCTIONS: dict[str, Callable[..., Vector]] = {
    **{sign: partial(lists.elementwise, partial(numbers.calculate, sign)) for sign in (*"+-*/%", "POW")},
    **{word: partial(comparing.connect, word) for word in ("AND", "OR")},
    **{name: partial(comparing.extreme, name) for name in ("LEAST", "GREATEST")},
    **{name: partial(texts.changed, name) for name in ("LOWER", "UPPER", "TRIM")},
    **{name: partial(texts.matches, name) for name in ("STARTS_WITH", "ENDS_WITH", "REGEXP_LIKE")},
    **{name: partial(lists.bound, name) for name in ("ARRAY_LOWER", "ARRAY_UPPER")},
    "MOD": partial(lists.elementwise, partial(numbers.calculate, "%")),
    "NOT": comparing.negation,
    "CASE": comparing.case,
    "COALESCE": comparing.coalesce,
    "NULLIF": comparing.null_if,
    "ABS": numbers.absolute,
    "CEIL": numbers.ceil,
    "FLOOR": numbers.floor,
    "SQRT": partial(numbers.real_function, "SQRT", np.sqrt),
    "EXP": partial(numbers.real_function, "EXP", np.exp),
    "LN": partial(numbers.real_function, "LN", np.log),
    "LENGTH": texts.length,
    "ARRAY_LENGTH": lists.length,
    "ARRAY_SUM": lists.total,
    "ARRAY_CONTAINS": lists.contains,
}
_FAILURES = ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError

# A constant, or an operator with its number of operands and its node's value.
Step = Vector | tuple[str, int, Any]


class SqlEvaluator:
    """One condition, compiled for the types of its columns. Raises ValueError if it does not fit them."""

    def __init__(self, name: str, sql: str, shapes: Sequence[Shape]) -> None:
        self._name, self._shapes = name, shapes
        try:
            with np.errstate(all="ignore"):
                self._steps = _compiled(sql)
            result, _ = self._run({shape.name: _sample_row(shape) for shape in shapes})
        except _FAILURES as error:
            raise ValueError(str(error).splitlines()[0]) from None
        if result.sort not in (Sort.BOOL, Sort.NULL):
            raise ValueError(f"it gives {result.sort}, not true or false")

    def failing_rows(self, columns: Columns) -> Indices:
        try:
            holds, unconverted = self._run(columns)
        except _FAILURES as error:
            problem = str(error).splitlines()[0]
            raise SchemaError(f"checks.{self._name} cannot be evaluated: {problem}") from None
        fails = both(~holds.values, holds.valid)
        for lost in unconverted:
            fails = fails | (lost & ~holds.known())
        return np.flatnonzero(fails)  # type: ignore[arg-type]

    def _run(self, columns: Columns) -> tuple[Vector, list[Array]]:
        """A stack of operands takes the place of recursion, so a check may be of any length."""
        read = {shape.name: of_column(columns[shape.name], shape.type) for shape in self._shapes}
        evaluation, stack = _Evaluation(), list[Vector]()
        with np.errstate(all="ignore"):
            for step in self._steps:
                if isinstance(step, Vector):
                    stack.append(step)
                elif step[0] == "column":
                    stack.append(read[step[2]])
                else:
                    operator, count, value = step
                    stack[-count:] = [evaluation.apply(operator, stack[-count:], value)]
        return stack[0], evaluation.unconverted


def _compiled(sql: str) -> list[Step]:
    """Operands come before their operator. What reads no column is worked out once, here."""
    steps: list[Step] = []
    for node in parse_condition(sql).bottom_up():
        start = len(steps) - len(node.operands)
        constants = [step for step in steps[start:] if isinstance(step, Vector)]
        if node.operator == "column" or len(constants) < len(node.operands):
            steps.append((node.operator, len(node.operands), node.value))
        else:
            result = _Evaluation().apply(node.operator, constants, node.value)
            steps[start:] = [replace(result, is_constant=True)]
    return steps


class _Evaluation:
    """The operators, over one batch."""

    def __init__(self) -> None:
        self.unconverted: list[Array] = []  # for each cast, where it made a null of a value

    def apply(self, operator: str, operands: Sequence[Vector], value: Any) -> Vector:
        match operator:
            case "literal":
                return constant(value)
            case "INTERVAL":
                return Vector(Sort.INTERVAL, integers([value[0]]), scale=value[1])
            case "NEGATIVE":
                return lists.elementwise(lambda x, _: numbers.negative(x), operands[0], constant(0))
            case "IS" if value is None:
                return Vector(Sort.BOOL, ~operands[0].known())
            case "IS":
                is_so = comparing.is_true(comparing.compare("=", operands[0], constant(value)))
                return Vector(Sort.BOOL, is_so)
            case "LIKE":
                return texts.like(operands[0], value)
            case "CAST":
                return self._cast(operands[0], value)
            case "ROUND":
                return numbers.rounded(operands[0], value)
            case "IN" | "NOT IN":
                return self._membership(operands[0], operands[1:], is_negated=operator == "NOT IN")
            case "BETWEEN" | "NOT BETWEEN":
                word, *signs = ("AND", ">=", "<=") if operator == "BETWEEN" else ("OR", "<", ">")
                return comparing.connect(word, *map(self._compare, signs, [operands[0]] * 2, operands[1:]))
            case sign if sign in COMPARISONS:
                return self._compare(sign, *operands)
        return _FUNCTIONS[operator](*operands)

    def _cast(self, value: Vector, target: str) -> Vector:
        result = replace(casts.cast(value, target), is_constant=False)
        if result.valid is not None and (lost := value.known() & ~result.valid).any():
            if value.is_constant:
                raise ValueError(f"{value.values.tolist()[0]!r:.60} is no {target}")
            self.unconverted.append(lost)
        return result

    def _compare(self, sign: str, left: Vector, right: Vector) -> Vector:
        sorts = {left.sort, right.sort}
        if Sort.TEXT in sorts and sorts & MOMENTS:
            left, right = self._cast(left, "timestamp"), self._cast(right, "timestamp")
        if sorts == {Sort.TEXT, Sort.EXACT} and (left.scale or right.scale):  # as in price < '9.99'
            left, right = (self._as_number(side) for side in (left, right))
        if sorts == {Sort.LIST} and sign in ("=", "!="):
            same = lists.equal(left, right)
            return same if sign == "=" else comparing.negation(same)
        return comparing.compare(sign, left, right)

    def _as_number(self, value: Vector) -> Vector:
        if value.sort is not Sort.TEXT:
            return value
        return replace(self._cast(value, "float"), is_constant=value.is_constant)

    def _membership(self, value: Vector, choices: Sequence[Vector], *, is_negated: bool) -> Vector:
        if (found := comparing.among(value, choices)) is not None:
            return comparing.negation(found) if is_negated else found
        sign, word = ("!=", "AND") if is_negated else ("=", "OR")
        tests = (self._compare(sign, value, choice) for choice in choices)
        return reduce(partial(comparing.connect, word), tests)


def _sample_row(shape: Shape) -> Column:
    dtype = number_type(shape.type)
    values = pa.nulls(1, shape.type) if dtype is None else np.ones(1, dtype)
    return Column((np.arange(2),) * shape.depth, (None,) * shape.depth + (np.zeros(1, bool),), values)
