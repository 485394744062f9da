"""Between a report's dataclasses and the dicts and lists of JSON. pydantic would take too long to load."""

from __future__ import annotations

from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")

_SCALARS = {str, int, float, bool, NoneType}


def to_plain_data(value: Any) -> Any:
    """Of what is plain already, it makes a copy."""
    if isinstance(value, list | tuple):
        return [each if type(each) in _SCALARS else to_plain_data(each) for each in value]
    if not isinstance(value, dict):
        if (keys := _keys_of(cast(Any, type(value)))) is None:
            return value
        value = {
            key: inner
            for name, key, is_required in keys
            if (inner := getattr(value, name)) is not None or is_required
        }
    return {key: each if type(each) in _SCALARS else to_plain_data(each) for key, each in value.items()}


@cache
def _keys_of(kind: Any) -> list[tuple[str, str, bool]] | None:
    """For each field of a dataclass: its name, its key, and whether that is written even for None."""
    if not is_dataclass(kind):
        return None
    return [(field.name, field.name.rstrip("_"), field.default is MISSING) for field in fields(kind)]


def from_plain_data(kind: type[T], data: Any) -> T:
    """Keys that a later release added are passed over. Raises KeyError or TypeError for another shape."""
    return cast(T, _loaded(kind, data))


def _loaded(kind: Any, data: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if NoneType in arguments:
        return None if data is None else _loaded(arguments[0], data)
    if origin is list:
        return [_loaded(arguments[0], each) for each in data]
    if origin is dict:
        return {key: _loaded(arguments[1], each) for key, each in dict(data).items()}
    if not is_dataclass(kind):
        return data
    types = _field_types(cast(Any, kind)).items()
    known = {name: None for name, inner in types if NoneType in get_args(inner)} | data
    return cast(Any, kind)(**{name: _loaded(inner, known[name.rstrip("_")]) for name, inner in types})


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)
