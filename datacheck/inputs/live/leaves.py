"""Taking a batch apart, however a loader has nested it. Nothing is converted yet."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import pyarrow as pa

from datacheck.errors import UsageError
from datacheck.inputs.frames import as_frame

# Keys and field names from the outside in. A part of a tuple has its place, as a range, for a name.
Path = tuple[Any, ...]


class Kind(Enum):
    ARRAY = auto()  # speaks DLPack
    JAGGED = auto()
    KEYED = auto()
    CUDF_SERIES = auto()
    OTHER = auto()  # what Arrow can make of it
    MAPPING = auto()
    FIELDS = auto()
    FRAME = auto()
    SEQUENCE = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python.


_HOLDS_FEATURES = Kind.MAPPING, Kind.FIELDS, Kind.FRAME, Kind.JAGGED, Kind.KEYED


@lru_cache(maxsize=256)
def kind_of(type: type) -> Kind:
    library = type.__module__.partition(".")[0]
    if hasattr(type, "columns") and hasattr(type, "shape" if library != "polars" else "columns"):
        return Kind.FRAME
    if library == "cudf":
        return Kind.CUDF_SERIES
    if issubclass(type, pa.Array | pa.ChunkedArray) or library in ("pandas", "polars"):
        return Kind.OTHER
    if hasattr(type, "__dlpack__"):
        return Kind.OTHER if hasattr(type, "mask") and library == "numpy" else Kind.ARRAY
    if all(callable(getattr(type, name, None)) for name in ("values", "lengths")):
        return Kind.KEYED if hasattr(type, "keys") else Kind.JAGGED
    if issubclass(type, Mapping):
        return Kind.MAPPING
    if dataclasses.is_dataclass(type) or hasattr(type, "_fields"):
        return Kind.FIELDS
    return Kind.SEQUENCE if issubclass(type, list | tuple) else Kind.OTHER


class Leaves:
    """The arrays and the like in a batch, in order."""

    def __init__(self, batch: Any, names: Sequence[str | None] | None) -> None:
        self.paths: list[Path] = []
        self.kinds: list[Kind] = []
        self.items: list[Any] = []
        self._keys: list[tuple[str, ...]] = []
        if names is None:
            self._take((), [(range(0), batch)] if _is_lone(batch) else _parts(batch))
            return
        names = [names] if isinstance(names, str) else names
        parts = batch if isinstance(batch, list | tuple) else [batch]
        if len(parts) != len(names):
            raise UsageError(f"`names` has {len(names)} entries, but the batch has {len(parts)} parts.")
        self._take((), [(name or range(at), parts[at]) for at, name in enumerate(names)])

    def key(self) -> tuple[Any, ...]:
        """Equal for batches with the same features in the same places."""
        return *self.paths, *self.kinds, *self._keys

    def _take(self, path: Path, parts: Iterable[tuple[Any, Any]]) -> None:
        for name, part in parts:
            kind = kind_of(type(part))  # type: ignore[arg-type]
            if kind is not Kind.ARRAY:
                if kind is Kind.KEYED:
                    self._keys.append(tuple(part.keys()))
                elif kind is Kind.SEQUENCE and not _is_container(part):
                    kind = Kind.OTHER
                elif kind in (Kind.MAPPING, Kind.FIELDS, Kind.FRAME, Kind.SEQUENCE):
                    self._take((*path, name), _parts(part))
                    continue
            self.paths.append((*path, name))
            self.kinds.append(kind)
            self.items.append(part)


def _is_lone(batch: Any) -> bool:
    return kind_of(type(batch)) in (Kind.ARRAY, Kind.JAGGED, Kind.KEYED)  # type: ignore[arg-type]


def _is_container(parts: Sequence[Any]) -> bool:
    """Otherwise it is one feature, with a row for each element."""
    first = kind_of(type(parts[0])) if parts else None  # type: ignore[arg-type]
    return first in _HOLDS_FEATURES or (first is Kind.ARRAY and isinstance(parts, tuple))


def _parts(whole: Any) -> Iterable[tuple[Any, Any]]:
    kind = kind_of(type(whole))  # type: ignore[arg-type]
    if kind is Kind.MAPPING or (kind is Kind.FRAME and hasattr(whole, "items")):
        return whole.items()  # type: ignore[no-any-return]
    if kind is Kind.FIELDS:
        names = getattr(whole, "_fields", None) or [field.name for field in dataclasses.fields(whole)]
        return [(name, getattr(whole, name)) for name in names]
    if kind is Kind.SEQUENCE:
        return [(range(at), part) for at, part in enumerate(whole)]
    if (polars := sys.modules.get("polars")) and isinstance(whole, polars.DataFrame):
        return [(series.name, series) for series in whole]
    if kind is Kind.FRAME and (frame := as_frame(whole)):
        table = frame.to_arrow()
        return zip(table.column_names, table.columns, strict=True)
    raise UsageError(
        "A batch is a dict of arrays, a KeyedJaggedTensor, a frame, or a tuple or dataclass of those, "
        f"not {type(whole).__name__}."
    )
