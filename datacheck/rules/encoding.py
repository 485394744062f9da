"""`encodes`: each id is the one that the mapping gives the raw value beside it."""

from __future__ import annotations

from datacheck.rules.binding import Binding


def bind(column: Binding) -> None:
    if column.spec.encodes:
        raise NotImplementedError
