"""Evaluating a schema's `checks` with Polars. Imported only when there are any."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from datacheck.columns.arrow import to_arrow
from datacheck.columns.column import Column, Columns, Indices
from datacheck.columns.shape import Shape, number_type
from datacheck.errors import SchemaError
from datacheck.schema.conditions import COMPARISONS, Node, parse_condition


def _remainder(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    return left.sign() * (left.abs() % right.abs())  # SQL's takes the sign of the left side


_OPERATIONS: dict[str, Callable[..., pl.Expr]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": _remainder,
    "MOD": _remainder,
    "POW": lambda base, exponent: base.cast(pl.Float64).pow(exponent.cast(pl.Float64)),
    "AND": pl.all_horizontal,
    "OR": pl.any_horizontal,
    "NOT": pl.Expr.not_,
    "ABS": pl.Expr.abs,
    "CEIL": pl.Expr.ceil,
    "FLOOR": pl.Expr.floor,
    "SQRT": pl.Expr.sqrt,
    "EXP": pl.Expr.exp,
    "LN": pl.Expr.log,
    "COALESCE": pl.coalesce,
    "NULLIF": lambda value, other: pl.when(value.ne_missing(other)).then(value),
    "LENGTH": lambda text: text.str.len_chars().cast(pl.Int128),
    "LOWER": lambda text: text.str.to_lowercase(),
    "UPPER": lambda text: text.str.to_uppercase(),
    "TRIM": lambda text: text.str.strip_chars(),
    "STARTS_WITH": lambda text, start: text.str.starts_with(start),
    "ENDS_WITH": lambda text, end: text.str.ends_with(end),
    "REGEXP_LIKE": lambda text, pattern: text.str.contains(pattern),
    "ARRAY_LENGTH": lambda items: items.list.len().cast(pl.Int128),
    "ARRAY_SUM": lambda items: items.list.sum(),
    "ARRAY_LOWER": lambda items: items.list.agg(pl.element().nan_min()),
    "ARRAY_UPPER": lambda items: items.list.agg(pl.element().nan_max()),
    "ARRAY_CONTAINS": lambda items, item: items.list.contains(item),
}
_CASTS = {"int": pl.Int128, "float": pl.Float64, "text": pl.String, "bool": pl.Boolean}
_TIME_FORMATS = "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d"


class SqlEvaluator:
    """One condition, compiled for the types of its columns. Raises ValueError if it does not fit them."""

    def __init__(self, name: str, sql: str, shapes: Sequence[Shape]) -> None:
        self._name, self._column_names = name, [shape.name for shape in shapes]
        # Polars reads some names as patterns, so the columns go by their positions.
        self._shapes = {f"c{index}": shape for index, shape in enumerate(shapes)}
        self._unconverted = [pl.lit(False)]  # true where a cast made a null of a value
        try:
            sample = self._frame({shape.name: _null_row(shape) for shape in self._shapes.values()})
            self._sample = sample.lazy()
            holds = self._compile(parse_condition(sql))
            result = sample.select(holds).dtypes[0]
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError, OverflowError) as error:
            raise ValueError(str(error).splitlines()[0]) from None
        if result != pl.Boolean:
            raise ValueError(f"it gives {result}, not true or false")
        self._holds = holds.fill_null(~pl.any_horizontal(self._unconverted))

    def failing_rows(self, columns: Columns) -> Indices:
        try:
            holds = self._frame(columns).select(self._holds).to_series()
        except pl.exceptions.PolarsError as error:
            raise SchemaError(
                f"checks.{self._name} cannot be evaluated: {str(error).splitlines()[0]}"
            ) from None
        return np.flatnonzero(~holds.to_numpy())

    def _frame(self, columns: Columns) -> pl.DataFrame:
        return pl.DataFrame(
            [pl.Series(key, to_arrow(columns[shape.name], shape)) for key, shape in self._shapes.items()]
        )

    def _type_of(self, expression: pl.Expr) -> pl.DataType:
        return self._sample.select(expression).collect_schema().dtypes()[0]

    def _compile(self, node: Node) -> pl.Expr:
        operands = [self._compile(operand) for operand in node.operands]
        match node.operator:
            case "column":
                column = pl.col(f"c{self._column_names.index(node.value)}")
                return column.cast(_widened(self._type_of(column)))
            case "literal":
                is_whole = (
                    isinstance(node.value, float) and node.value.is_integer() and 2**53 <= node.value < 2**64
                )
                return pl.lit(int(node.value) if is_whole else node.value)  # so that 1e18 compares exactly
            case "typed":
                kind, text = node.value
                return pl.sql_expr(f"{kind} '{text.replace(chr(39), '')}'")
            case "IS":
                return operands[0].is_null() if node.value is None else operands[0].eq_missing(node.value)
            case "LIKE":
                pattern = "".join({"%": ".*", "_": "."}.get(sign) or re.escape(sign) for sign in node.value)
                return operands[0].str.contains(f"(?s)^{pattern}$")
            case "CAST":
                return self._cast(operands[0], node.value)
            case "LEAST" | "GREATEST":
                extreme = (pl.min_horizontal if node.operator == "LEAST" else pl.max_horizontal)(operands)
                nans = [operand.is_nan() for operand in operands if self._type_of(operand).is_float()]
                return pl.when(pl.any_horizontal(nans)).then(math.nan).otherwise(extreme) if nans else extreme
            case "ROUND":
                return operands[0].round(node.operands[1].value if operands[1:] else 0, "half_away_from_zero")
            case "CASE":
                branches = list(zip(operands[:-1:2], operands[1::2], strict=True))
                return reduce(
                    lambda rest, b: pl.when(b[0]).then(b[1]).otherwise(rest), branches[::-1], operands[-1]
                )
            case comparison if comparison in COMPARISONS:
                return self._compare(comparison, *operands)
        return _OPERATIONS[node.operator](*operands)

    def _cast(self, value: pl.Expr, target: str) -> pl.Expr:
        """A time with a zone becomes UTC, which is what one without is taken to be."""
        type = self._type_of(value)
        if target in _CASTS:
            cast = value.cast(_CASTS[target], strict=False)
        elif type == pl.String:
            cast = pl.coalesce(
                value.str.to_datetime(form, time_unit="us", strict=False) for form in _TIME_FORMATS
            )
        elif isinstance(type, pl.Datetime):
            cast = value.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if type.time_zone else value
        else:
            cast = value.cast(pl.Datetime("us"), strict=False)
        self._unconverted.append(value.is_not_null() & cast.is_null())
        return cast.dt.date() if target == "date" else cast

    def _compare(self, comparison: str, left: pl.Expr, right: pl.Expr) -> pl.Expr:
        types = self._type_of(left), self._type_of(right)
        is_time = [isinstance(type, pl.Date | pl.Datetime) for type in types]
        if any(is_time) and all(time or type == pl.String for time, type in zip(is_time, types, strict=True)):
            left, right = self._cast(left, "timestamp"), self._cast(right, "timestamp")
        holds = _OPERATIONS[comparison](left, right)
        for side, type in zip((left, right), types, strict=True):
            if type.is_float():
                holds = pl.when(side.is_nan() & holds.is_not_null()).then(False).otherwise(holds)
        return holds


def _widened(type: Any) -> Any:
    if isinstance(type, pl.List):
        return pl.List(_widened(type.inner))
    return pl.Int128 if type.is_integer() else type


def _null_row(shape: Shape) -> Column:
    dtype = number_type(shape.type)
    values = pa.nulls(1, shape.type) if dtype is None else np.ones(1, dtype)
    return Column((np.arange(2),) * shape.depth, (None,) * (shape.depth + 1), values)
