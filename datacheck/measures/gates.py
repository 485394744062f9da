"""Gates, which catch outages in which every single row is legal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from datacheck.columns.arrow import is_among
from datacheck.columns.column import Column
from datacheck.columns.counting import sum_floats
from datacheck.columns.identity import as_binary, exact_bits
from datacheck.columns.numbers import values_in
from datacheck.columns.shape import Shape, is_text, number_type
from datacheck.findings import Finding
from datacheck.measures.base import Measure, Summaries
from datacheck.measures.counts import Counts, count_ids
from datacheck.measures.values import present_values, total_of
from datacheck.records import record
from datacheck.rules.backend import Backend
from datacheck.schema.declaration import Declaration
from datacheck.schema.lint import counted_values
from datacheck.schema.spec import CountGate, NullsGate, NumberRange, ShareSpec
from datacheck.screen.base import GateCounts, GateQuestion


@record
class Average:
    """An exact total, so that the order of adding does not show in the result."""

    total: Fraction
    count: int
    kind: Literal["average"] = "average"

    def __add__(self, other: Any) -> Average:
        return Average(self.total + other.total, self.count + other.count)


@record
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
            counted = is_among(values, self.values)
        return Average(Fraction(int(np.count_nonzero(counted))), len(values))

    def of_counts(self, counts: GateCounts) -> Average:
        return Average(Fraction(counts.matches), counts.values)


@record
class Mean:
    column: str

    @property
    def key(self) -> str:
        return f"mean:{self.column}"

    def take(self, column: Column, backend: Backend) -> Average:
        values = present_values(column)
        if values.dtype.kind == "f":
            return Average(*sum_floats(values))
        return Average(total_of(values), len(values))

    def of_counts(self, counts: GateCounts) -> Average:
        return Average(counts.total, counts.finite)


@record
class NullRows:
    column: str

    @property
    def key(self) -> str:
        return f"nulls:{self.column}"

    def take(self, column: Column, backend: Backend) -> Average:
        valid = column.valid[0]
        return Average(
            Fraction(0 if valid is None else len(valid) - int(np.count_nonzero(valid))), column.rows
        )


@record
class DistinctValues:
    """They are kept only until there are enough to decide the gate."""

    counts: Counts
    kind: Literal["distinct"] = "distinct"

    def __add__(self, other: Any) -> DistinctValues:
        return DistinctValues(self.counts + other.counts)


@record
class CountDistinct:
    column: str
    most: int  # more than this many need not be told apart

    @property
    def key(self) -> str:
        return f"distinct:{self.column}"

    def take(self, column: Column, backend: Backend) -> DistinctValues:
        values = present_values(column)
        if not isinstance(values, np.ndarray):
            values = as_binary(values)
        elif values.dtype.kind == "f":
            values = exact_bits(values).view(np.int64)
        return DistinctValues(count_ids(values, backend, self.most))


GateSummary = Average | DistinctValues
Gate = ShareOf | Mean  # the measures that a screen can take from the pages


def questions_of(measures: Iterable[Measure]) -> dict[str, GateQuestion]:
    """For each column with a gate."""
    questions: dict[str, GateQuestion] = {}
    for measure in measures:
        asked = questions.get(measure.column, GateQuestion())
        if isinstance(measure, ShareOf):
            questions[measure.column] = replace(asked, matching=measure.values)
        elif isinstance(measure, Mean):
            questions[measure.column] = replace(asked, total=True)
    return questions


def gate_measures(
    declaration: Declaration, shapes: Mapping[str, Shape], findings: list[Finding]
) -> Iterator[Measure]:
    for name, shape in shapes.items():
        if (spec := declaration.column(name)) is None:
            continue
        if spec.nulls:
            yield NullRows(name)
        if spec.distinct and shape.type.num_fields:
            message = "It holds structs, and `distinct` counts values. Declare one of its fields."
            findings.append(Finding.error("wrong_type", message, column=name))
        elif spec.distinct:
            yield CountDistinct(name, max(spec.distinct.min or 0, spec.distinct.max or 0, 1))
        if pa.types.is_null(shape.type):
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
    declaration: Declaration,
    types: Mapping[str, str],
    summaries: Summaries,
    rows: int,
    per: str | None = None,
) -> Iterator[Finding]:
    """Those with this `per`, on the sums of one scope. `types` has each declared column's type."""
    wanted = declaration.spec.rows
    if wanted and wanted.per == per and (miss := _miss(rows, wanted, _count)):
        yield Finding.error("gate_failed", "There are {} rows, {}.".format(*miss))
    for name, stored in types.items():
        if (spec := declaration.column(name)) is None:
            continue
        # Where a stored type could not be measured, `wrong_type` has said so.
        unmeasured = None if stored else Average(Fraction(0), 0)
        share, mean = (summaries.get(measure.key, unmeasured) for measure in (ShareOf(name, ()), Mean(name)))
        nulls, distinct = (summaries.get(measure.key) for measure in (NullRows(name), CountDistinct(name, 0)))
        messages = []
        if spec.share and spec.share.per == per and isinstance(share, Average):
            messages.append(_judge_share(spec.share, share))
        if spec.mean and spec.mean.per == per and isinstance(mean, Average):
            messages.append(_judge_mean(spec.mean, mean, stored))
        if spec.nulls and spec.nulls.per == per and isinstance(nulls, Average):
            messages.append(_judge_nulls(spec.nulls, nulls))
        if spec.distinct and spec.distinct.per == per and isinstance(distinct, DistinctValues):
            messages.append(_judge_distinct(spec.distinct, distinct))
        yield from (Finding.error("gate_failed", message, column=name) for message in messages if message)


def _judge_nulls(gate: NullsGate, nulls: Average) -> str | None:
    miss = _miss(nulls.total / (nulls.count or 1), gate, _percent)
    return miss and "{} of its rows are null, {}.".format(*miss)


def _judge_distinct(gate: CountGate, values: DistinctValues) -> str | None:
    runs = values.counts.distinct()
    if runs is None:
        return None if gate.max is None else f"It has more distinct values than the maximum of {gate.max:,}."
    miss = _miss(sum(map(len, runs)), gate, _count)
    return miss and "The number of its distinct values is {}, {}.".format(*miss)


def _count(count: int, digits: int) -> str:
    return f"{count:,}"


def _percent(part: Fraction, digits: int) -> str:
    return _decimal(100 * part, digits) + "%"


def _judge_share(gate: ShareSpec, share: Average) -> str | None:
    what = "unseen ids" if gate.of == ("unseen",) else " or ".join(map(repr, gate.of or ()))
    miss = _miss(share.total / (share.count or 1), gate, _percent)
    return miss and f"{miss[0]} of its values are {what}, {miss[1]}."


def _judge_mean(gate: NumberRange, average: Average, stored: str) -> str | None:
    if not average.count:
        return "It has no finite values to take a mean of."
    mean = average.total / average.count
    if any(bound is not None and _is_same(mean, bound, stored) for bound in (gate.min, gate.max)):
        return None
    miss = _miss(mean, gate, _decimal)
    return miss and "Its mean is {}, {}.".format(*miss)


def _is_same(mean: Fraction, bound: float, stored: str) -> bool:
    """At the column's precision: a float32 column of 0.1 has the mean 0.1."""
    for narrow in "float16", "float32":
        if narrow in stored:
            with np.errstate(over="ignore"):
                rounded = np.array([float(mean), float(bound)]).astype(narrow)
            return bool(rounded[0] == rounded[1])
    if "float64" in stored:
        return math.isclose(mean, bound, rel_tol=1e-14)  # the rounding of its values
    return isinstance(bound, float) and float(mean) == bound


def _miss(value: Any, gate: Any, show: Callable[[Any, int], str]) -> tuple[str, str] | None:
    """The value and the bound that it breaks, in words, with enough digits to tell them apart."""
    if gate.min is not None and value < gate.min:
        side, bound = "below the minimum", gate.min
    elif gate.max is not None and value > gate.max:
        side, bound = "above the maximum", gate.max
    else:
        return None
    digits = next((digits for digits in range(3, 20) if show(value, digits) != show(bound, digits)), 20)
    return show(value, digits), f"{side} of {show(bound, max(digits, 15))}"


def _decimal(number: Fraction | float, digits: int) -> str:
    if 10**digits <= abs(float(number)) < 2**64:
        return str(round(number))
    return f"{float(number):.{digits}g}"
