"""Frozen dataclasses that are quick to define and to make.

`dataclass(frozen=True)` compiles six methods for each class, which adds up to a third of start-up. Here only
`__init__` is compiled. mypy, and not the interpreter, refuses an assignment to a field.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def record(cls: type[T], /, *, kw_only: bool = False) -> type[T]: ...
@overload
def record(*, eq: bool = True, repr: bool = True, kw_only: bool = False) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: Any = None, /, *, eq: bool = True, repr: bool = True, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(record, eq=eq, repr=repr, kw_only=kw_only)
    cls.__doc__ = cls.__doc__ or cls.__name__  # `dataclass` would take long to make one up
    dataclass(cls, eq=False, repr=False, kw_only=kw_only)
    if repr and "__repr__" not in vars(cls):
        cls.__repr__ = _repr
    if eq:
        compared = [each for each in fields(cls) if each.compare]
        # The class comes first, so that there is always something to get.
        key = attrgetter("__class__", *(each.name for each in compared))
        hashed = attrgetter("__class__", *(each.name for each in compared if each.hash is not False))
        cls.__eq__ = lambda self, other: (
            key(self) == key(other) if type(other) is type(self) else NotImplemented
        )
        cls.__hash__ = lambda self: hash(hashed(self))
    return cls


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
