"""CAST. A value that cannot be converted becomes null."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.arrays import from_numpy, to_numpy
from datacheck.columns.column import Array
from datacheck.rules.sql.comparing import truth
from datacheck.rules.sql.numbers import as_number, floats, floor, rescaled, whole
from datacheck.rules.sql.vectors import DAY_SECONDS, MOMENTS, Sort, Vector, both, integers, misfit, null_as
from datacheck.schema.literals import microseconds_at

_SORTS = {
    "int": Sort.EXACT,
    "float": Sort.FLOAT,
    "text": Sort.TEXT,
    "bool": Sort.BOOL,
    "date": Sort.DATE,
    "timestamp": Sort.TIMESTAMP,
}
_INTEGER = r"^[-+]?\d{1,38}$"
_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"


def cast(value: Vector, target: str) -> Vector:
    sort = _SORTS[target]
    if value.sort in (Sort.LIST, Sort.OPAQUE) or (value.sort is Sort.TEXT and sort is Sort.BOOL):
        raise misfit(f"CAST to {target}", value)
    if value.sort is Sort.NULL:
        return null_as(value, sort)
    if sort is Sort.TEXT:
        return Vector(sort, _texts(value).cast(pa.large_string()), value.valid)
    if sort in MOMENTS:
        moment = _moment(value)
        if sort is Sort.TIMESTAMP:
            return moment
        seconds = floor(replace(moment, sort=Sort.EXACT)).values
        return Vector(sort, seconds // DAY_SECONDS * DAY_SECONDS, moment.valid)
    number = _number(value, sort)
    if sort is Sort.BOOL:
        return truth(number, "CAST")
    return Vector(sort, floats(number), number.valid) if sort is Sort.FLOAT else whole(number)


def _number(value: Vector, sort: Sort) -> Vector:
    """A date counts days, and any other time counts its own unit."""
    if value.sort is Sort.TEXT:
        return _read_number(value, sort)
    if value.sort is Sort.DATE:
        return Vector(Sort.EXACT, value.values // DAY_SECONDS, value.valid)
    if value.sort in (Sort.TIMESTAMP, Sort.CLOCK, Sort.INTERVAL):
        return Vector(Sort.EXACT, value.values, value.valid)
    return as_number(value, "CAST")


def _read_number(text: Vector, sort: Sort) -> Vector:
    is_number = to_numpy(pc.match_substring_regex(text.values, _FLOAT if sort is Sort.FLOAT else _INTEGER))
    is_number = is_number & to_numpy(text.values.is_valid()) & text.known()
    spelled = text.values.filter(from_numpy(is_number))
    try:
        numbers = to_numpy(spelled.cast(pa.float64() if sort is Sort.FLOAT else pa.int64()))
    except pa.ArrowInvalid:  # past 64 bits, or with a plus sign
        texts = spelled.to_pylist()
        numbers = np.array(list(map(float, texts))) if sort is Sort.FLOAT else integers(list(map(int, texts)))
    values = np.zeros(len(text), numbers.dtype)
    values[is_number] = numbers
    return Vector(sort, values, None if is_number.all() else is_number)


def _moment(value: Vector) -> Vector:
    """In UTC. A number counts microseconds."""
    if value.sort in MOMENTS:
        return replace(value, sort=Sort.TIMESTAMP)
    if value.sort is not Sort.TEXT:
        return replace(whole(as_number(value, "CAST to a time")), sort=Sort.TIMESTAMP, scale=6)
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            ticks = value.values.cast(pa.large_string()).cast(pa.timestamp("us", zone)).view(pa.int64())
            return Vector(Sort.TIMESTAMP, to_numpy(ticks), value.valid, 6)
    # Arrow refuses a whole batch for one odd value, so such a batch is read value by value.
    read = [microseconds_at(text) if isinstance(text, str) else None for text in value.values.to_pylist()]
    is_time = np.array([each is not None for each in read], bool)
    return Vector(Sort.TIMESTAMP, integers([each or 0 for each in read]), both(value.valid, is_time), 6)


def _texts(value: Vector) -> Array:
    values = value.values
    if value.sort is Sort.TEXT:
        return values
    if value.sort is Sort.DATE:
        return from_numpy((values // DAY_SECONDS).astype(np.int32)).view(pa.date32())
    if value.sort is Sort.TIMESTAMP:
        scale = min((digits for digits in (3, 6, 9) if digits >= value.scale), default=9)
        ticks = rescaled(value, scale).values.astype(np.int64)
        return from_numpy(ticks).view(pa.timestamp({3: "ms", 6: "us", 9: "ns"}[scale]))
    if value.sort is Sort.FLOAT:
        return pa.array([str(each).replace("nan", "NaN") for each in values], pa.string())
    if value.sort in (Sort.CLOCK, Sort.INTERVAL):
        raise misfit("CAST to text", value)
    if value.scale or values.dtype == object:
        return pa.array([f"{Decimal(f'{each}e{-value.scale}'):f}" for each in values], pa.string())
    return from_numpy(values)
