"""`share`, `mean` and `rows`: they catch outages in which every single row is legal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datacheck.backends.arrow import Shape, is_text, number_type
from datacheck.backends.base import Backend, Column
from datacheck.backends.numbers import values_in
from datacheck.findings import Finding
from datacheck.measures.base import Measure, Summaries
from datacheck.measures.values import present_values, total_of
from datacheck.schema.declaration import Declaration
from datacheck.schema.lint import counted_values
from datacheck.schema.spec import NumberRange, ShareSpec
from datacheck.schema.values import percent


@dataclass(frozen=True)
class Average:
    """An exact total, so that the order of adding does not show in the result."""

    total: Fraction
    count: int
    kind: Literal["average"] = "average"

    def __add__(self, other: Any) -> Average:
        return Average(self.total + other.total, self.count + other.count)


@dataclass(frozen=True)
class ShareOf:
    column: str
    values: tuple[Any, ...]

    @property
    def key(self) -> str:
        return f"share:{self.column}"

    def take(self, column: Column, backend: Backend) -> Average:
        values = present_values(column)
        if isinstance(values, np.ndarray):
            counted = np.isin(values, np.array(self.values, values.dtype))
        else:
            counted = np.asarray(pc.is_in(values, pa.array(self.values, values.type)))
        return Average(Fraction(int(np.count_nonzero(counted))), len(values))


@dataclass(frozen=True)
class Mean:
    column: str

    @property
    def key(self) -> str:
        return f"mean:{self.column}"

    def take(self, column: Column, backend: Backend) -> Average:
        values = present_values(column)
        if values.dtype.kind == "f":
            values = values[np.isfinite(values)]
        return Average(total_of(values), len(values))


def gate_measures(
    declaration: Declaration, shapes: Mapping[str, Shape], findings: list[Finding]
) -> Iterator[Measure]:
    for name, shape in shapes.items():
        if (spec := declaration.column(name)) is None or pa.types.is_null(shape.type):
            continue
        dtype = number_type(shape.type)
        if spec.share:
            values = counted_values(declaration, name, spec)
            if is_text(shape.type):
                yield ShareOf(name, tuple(map(str, values)))
            elif dtype is not None and not any(isinstance(value, str) for value in values):
                yield ShareOf(name, values_in(dtype, values))
            else:
                message = f"It holds {shape.type}, which `share` cannot compare with {list(values)}."
                findings.append(Finding.error("wrong_type", message, column=name))
        if spec.mean and dtype is None:
            findings.append(
                Finding.error("wrong_type", f"It holds {shape.type}, but `mean` needs numbers.", column=name)
            )
        elif spec.mean:
            yield Mean(name)


def judge_gates(
    declaration: Declaration, types: Mapping[str, str], summaries: Summaries, rows: int
) -> Iterator[Finding]:
    """`types` has the stored type of each declared column that was scanned."""
    if (wanted := declaration.spec.rows) and (miss := _miss(rows, wanted.min, wanted.max, "{:,}".format)):
        yield Finding.error("gate_failed", f"There are {rows:,} rows, {miss}.")
    for name, stored in types.items():
        spec = declaration.column(name)
        if (
            spec
            and spec.share
            and (message := _judge_share(spec.share, _average(summaries, f"share:{name}")))
        ):
            yield Finding.error("gate_failed", message, column=name)
        if (
            spec
            and spec.mean
            and (message := _judge_mean(spec.mean, _average(summaries, f"mean:{name}"), stored))
        ):
            yield Finding.error("gate_failed", message, column=name)


def _average(summaries: Summaries, key: str) -> Fraction | None:
    summary = summaries.get(key)
    return summary.total / summary.count if isinstance(summary, Average) and summary.count else None


def _judge_share(gate: ShareSpec, share: Fraction | None) -> str | None:
    what = "unseen ids" if gate.of == ("unseen",) else " or ".join(map(repr, gate.of or ()))
    miss = _miss(share or 0, gate.min, gate.max, percent)
    return miss and f"{percent(share or 0)} of its values are {what}, {miss}."


def _judge_mean(gate: NumberRange, mean: Fraction | None, stored: str) -> str | None:
    if mean is None:
        return "It has no finite values to take a mean of."
    value, low, high = (
        None if number is None else _rounded(number, stored) for number in (mean, gate.min, gate.max)
    )
    miss = _miss(value, low, high, "{:.6g}".format)
    return miss and f"Its mean is {float(mean):.6g}, {miss}."


def _rounded(number: Any, stored: str) -> float:
    """To the column's precision: a float32 column of 0.1 has the mean 0.1."""
    with np.errstate(over="ignore"):
        return float(np.float32(number)) if "float32" in stored else float(number)


def _miss(value: Any, low: Any, high: Any, show: Any) -> str | None:
    if low is not None and value < low:
        return f"below the minimum of {show(low)}"
    return f"above the maximum of {show(high)}" if high is not None and value > high else None
