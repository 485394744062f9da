"""Reading a document's keys into a `Spec`, as its annotations say.

Importing pydantic for this would take a quarter of start-up, and it would still need our words for mistakes.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, field, fields
from enum import Enum
from functools import cache
from types import NoneType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from datacheck.errors import SchemaError, did_you_mean
from datacheck.records import record

T = TypeVar("T")
S = TypeVar("S", bound="Spec")

_MISTAKES_NAMED = 10
_FLAGS: dict[object, bool] = {
    **dict.fromkeys((1, "1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys((0, "0", "false", "f", "no", "n", "off"), False),
}


class ReadBy(NamedTuple):
    """In `Annotated`: the function that reads a value, or raises ValueError."""

    read: Callable[[Any], Any]
    written_as: Any  # the types that a document may have


class Shorthand(NamedTuple):
    """In `Annotated`: a function that spells a short form out before it is read."""

    spell_out: Callable[[Any], Any]
    written_as: Any


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


ONE_FOR_A_LIST = Shorthand(_as_list, None)
OneOrMore = Annotated[tuple[T, ...], ONE_FOR_A_LIST]


def key(description: str) -> Any:
    return field(default=None, metadata={"description": description})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Spec:
    """Each field of a subclass is a key, unless its name starts with an underscore."""

    def __init_subclass__(cls) -> None:
        record(cls, kw_only=True)

    @classmethod
    def keys_by_name(cls) -> dict[str, Field[Any]]:
        return {each.name: each for each in fields(cls) if each.name[0] != "_"}  # type: ignore[arg-type]

    @classmethod
    def read_with(cls, given: Any, read: Callable[[Any], Self]) -> Self:
        """A subclass may do more around the reading of its keys, and may raise ValueError."""
        return read(given)


class _Mistakes(Exception):
    """Its arguments are the path of keys to each mistake, and what is wrong there."""


def parse(spec: type[S], given: Any, source: str, at: str = "") -> S:
    """Raises a SchemaError that names the file and the key of each mistake."""
    try:
        parsed: S = _read_each([(at, spec, given)])[0]
    except _Mistakes as mistakes:
        lines = []
        for path, words in mistakes.args[:_MISTAKES_NAMED]:
            where, stop = ".".join(filter(None, path)), "" if words.endswith((".", "?")) else "."
            lines.append(f"{source}: {where + ': ' if where else ''}{words}{stop}")
        raise SchemaError("\n".join(lines)) from None
    return parsed


def _read_each(wanted: Iterable[tuple[str, Any, Any]]) -> list[Any]:
    """Each has a key, a type and a given value. All are tried, so that all mistakes are told at once."""
    values, mistakes = [], []
    for name, kind, given in wanted:
        try:
            values.append(_read(kind, given))
        except _Mistakes as inner:
            mistakes += [((name, *path), words) for path, words in inner.args]
        except ValueError as error:
            mistakes.append(((name,), str(error)))
    if mistakes:
        raise _Mistakes(*mistakes)
    return values


def _read(kind: Any, given: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if given is MISSING:
        raise ValueError("this key is required")
    if origin is Annotated:
        for note in reversed(arguments[1:]):
            if isinstance(note, ReadBy):
                return note.read(given)
            given = note.spell_out(given)
        return _read(arguments[0], given)
    if origin is Literal:
        return _choice(arguments, given)
    if NoneType in arguments:
        return None if given is None else _read(arguments[0], given)
    if origin is tuple:
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
            raise _expected("a list", given)
        return tuple(_read_each(("", arguments[0], each) for each in given))
    if origin is dict:
        names = _read_each((str(name), arguments[0], name) for name in _mapping(given))
        values = _read_each(
            (name, arguments[1], each) for name, each in zip(names, given.values(), strict=True)
        )
        return dict(zip(names, values, strict=True))
    if kind in _PLAIN:
        return _PLAIN[kind](given)
    return given if isinstance(given, kind) else kind.read_with(given, lambda keys: _read_spec(kind, keys))


def _read_spec(spec: Any, given: Any) -> Any:
    known, types = _keys_and_types(spec)
    for name in _mapping(given):
        if name not in known:
            advice = did_you_mean(str(name), known) or f" The keys are {', '.join(known)}."
            raise ValueError(f"unknown key {name!r}.{advice}")
    names = [name for name in known if name in given or known[name].default is MISSING]
    values = _read_each((name, types[name], given.get(name, MISSING)) for name in names)
    return spec(**dict(zip(names, values, strict=True)))


@cache
def _keys_and_types(spec: type[Spec]) -> tuple[dict[str, Field[Any]], dict[str, Any]]:
    return spec.keys_by_name(), get_type_hints(spec, include_extras=True)


def _mapping(given: Any) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping):
        raise _expected("keys and values, as in {key: value}", given)
    return given


def _choice(choices: tuple[Any, ...], given: Any) -> Any:
    if isinstance(given, str | numbers.Number) and given in choices:
        return choices[choices.index(given)]
    *others, last = map(repr, choices)
    advice = did_you_mean(str(given), [each for each in choices if isinstance(each, str)])
    raise ValueError(f"{_expected(', '.join(others) + ' or ' + last if others else last, given)}.{advice}")


def _text(given: Any) -> str:
    given = given.value if isinstance(given, Enum) else given
    if isinstance(given, bool) or not isinstance(given, str | bytes | numbers.Number):
        raise _expected("a valid string", given)
    return given.decode() if isinstance(given, bytes) else str(given)


def _flag(given: Any) -> bool:
    try:
        return _FLAGS[given.lower() if isinstance(given, str) else given]
    except (KeyError, TypeError):
        raise _expected("a valid boolean", given) from None


def _expected(what: str, given: Any) -> ValueError:
    return ValueError(f"expected {what}, not {given!r:.60}")


_PLAIN: dict[Any, Callable[[Any], Any]] = {str: _text, bool: _flag, Any: lambda given: given}
