"""Taking a batch apart, however a loader has nested it, and naming its leaves. Nothing is converted yet."""

from __future__ import annotations

import dataclasses
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import pyarrow as pa

from datacheck.errors import UsageError
from datacheck.inputs.frames import as_frame
from datacheck.schema.declaration import Declaration, matches

# Keys and field names from the outside in. A part of a tuple has its place, as a range, for a name.
LeafPath = tuple[Any, ...]


_LABELS = "label", "labels", "target", "targets"


class LeafKind(Enum):
    ARRAY = auto()  # speaks DLPack or the CUDA array interface
    JAGGED = auto()
    KEYED = auto()
    CUDF_SERIES = auto()
    OTHER = auto()  # what Arrow can make of it
    MAPPING = auto()
    FIELDS = auto()
    FRAME = auto()
    SEQUENCE = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python.


_HOLDS_FEATURES = LeafKind.MAPPING, LeafKind.FIELDS, LeafKind.FRAME, LeafKind.JAGGED, LeafKind.KEYED


@lru_cache(maxsize=256)
def kind_of(type: type) -> LeafKind:
    library = type.__module__.partition(".")[0]
    if hasattr(type, "columns") and hasattr(type, "shape" if library != "polars" else "columns"):
        return LeafKind.FRAME
    if library == "cudf":
        return LeafKind.CUDF_SERIES
    if issubclass(type, pa.Array | pa.ChunkedArray) or library in ("pandas", "polars"):
        return LeafKind.OTHER
    if hasattr(type, "__dlpack__"):
        return LeafKind.OTHER if hasattr(type, "mask") and library == "numpy" else LeafKind.ARRAY
    if hasattr(type, "__cuda_array_interface__"):
        return LeafKind.ARRAY
    if all(callable(getattr(type, name, None)) for name in ("values", "lengths")):
        return LeafKind.KEYED if hasattr(type, "keys") else LeafKind.JAGGED
    if issubclass(type, Mapping):
        return LeafKind.MAPPING
    if dataclasses.is_dataclass(type) or hasattr(type, "_fields"):
        return LeafKind.FIELDS
    return LeafKind.SEQUENCE if issubclass(type, list | tuple) else LeafKind.OTHER


def _kind_of_part(part: Any) -> LeafKind:
    """A wrapper around a device pointer often has the interface on the object, and not on its class."""
    kind = kind_of(type(part))  # type: ignore[arg-type]
    is_wrapper = kind is LeafKind.OTHER and "__cuda_array_interface__" in getattr(part, "__dict__", ())
    return LeafKind.ARRAY if is_wrapper else kind


class Leaves:
    """The arrays and the like in a batch, in order."""

    def __init__(self, batch: Any, names: Sequence[str | None] | None) -> None:
        self.paths: list[LeafPath] = []
        self.kinds: list[LeafKind] = []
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

    def _take(self, path: LeafPath, parts: Iterable[tuple[Any, Any]]) -> None:
        for name, part in parts:
            kind = kind_of(type(part))  # type: ignore[arg-type]
            if kind is not LeafKind.ARRAY:
                if kind is LeafKind.OTHER:
                    kind = _kind_of_part(part)
                elif kind is LeafKind.KEYED:
                    self._keys.append(tuple(part.keys()))
                elif kind is LeafKind.SEQUENCE and not _is_container(part):
                    kind = LeafKind.OTHER
                elif kind in (LeafKind.MAPPING, LeafKind.FIELDS, LeafKind.FRAME, LeafKind.SEQUENCE):
                    self._take((*path, name), _parts(part))
                    continue
            self.paths.append((*path, name))
            self.kinds.append(kind)
            self.items.append(part)


def _is_lone(batch: Any) -> bool:
    return _kind_of_part(batch) in (LeafKind.ARRAY, LeafKind.JAGGED, LeafKind.KEYED)


def _is_container(parts: Sequence[Any]) -> bool:
    """Otherwise it is one feature, with a row for each element."""
    first = _kind_of_part(parts[0]) if parts else None
    return first in _HOLDS_FEATURES or (first is LeafKind.ARRAY and isinstance(parts, tuple))


def _parts(whole: Any) -> Iterable[tuple[Any, Any]]:
    kind = kind_of(type(whole))  # type: ignore[arg-type]
    if kind is LeafKind.MAPPING or (kind is LeafKind.FRAME and hasattr(whole, "items")):
        return whole.items()  # type: ignore[no-any-return]
    if kind is LeafKind.FIELDS:
        names = getattr(whole, "_fields", None) or [field.name for field in dataclasses.fields(whole)]
        return [(name, getattr(whole, name)) for name in names]
    if kind is LeafKind.SEQUENCE:
        return [(range(at), part) for at, part in enumerate(whole)]
    if (polars := sys.modules.get("polars")) and isinstance(whole, polars.DataFrame):
        return [(series.name, series) for series in whole]
    if kind is LeafKind.FRAME and (frame := as_frame(whole)):
        table = frame.to_arrow()
        return zip(table.column_names, table.columns, strict=True)
    raise UsageError(
        "A batch is a dict of arrays, a KeyedJaggedTensor, a frame, or a tuple or dataclass of those, "
        f"not {type(whole).__name__}."
    )


def names_for(paths: Sequence[LeafPath], declarations: Sequence[Declaration]) -> list[str]:
    """A nested leaf goes by its own key, or by as much of `outer.inner.key` as is declared."""
    exact = {name for each in declarations for name in each.names}
    patterns = [pattern for each in declarations for pattern in each.patterns]
    spellings = [_spellings(path) for path in paths]
    uses = Counter(each[0] for each in spellings if each)

    def name(path: LeafPath, shortest_first: list[str]) -> str:
        if not shortest_first:
            return _place(path)
        declared = [each for each in reversed(shortest_first) if each in exact]
        matched = [each for each in shortest_first if any(matches(pattern, each) for pattern in patterns)]
        return [*declared, *matched, shortest_first[0 if uses[shortest_first[0]] == 1 else -1]][0]

    names = list(map(name, paths, spellings))
    # Anything bolder could take the labels for a feature that is missing, and pass the batch.
    meant = [each for each in exact.difference(names) if each in _LABELS or len(paths) == 1]
    if len(meant) == 1 and paths and not spellings[-1] and (len(paths) == 1 or paths[-1] == (range(1),)):
        names[-1] = meant[0]
    elif spellings == [[]] and not exact:
        names = ["input"]  # as PyTorch calls it
    return names


def is_unnamed(name: str) -> bool:
    return name.startswith("(part ")


def _spellings(path: LeafPath) -> list[str]:
    """Places in tuples do not count, except as the last step, which leaves the leaf without a name."""
    if isinstance(path[-1], range):
        return []
    steps = [str(step) for step in path if not isinstance(step, range)]
    return [".".join(steps[start:]) for start in reversed(range(len(steps)))]


def _place(path: LeafPath) -> str:
    return f"(part {'.'.join(str(len(step) if isinstance(step, range) else step) for step in path)})"
