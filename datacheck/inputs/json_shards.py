"""JSON has one type of number and none for null, so a file's types follow from its fellow shards' too."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from datacheck import limits
from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.inputs.formats.json_lines import JsonLines, LineTypes
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable
from datacheck.storage import Location, open_source

# As a run's `workers.map`: each item with the result of the work on it, in any order.
_Map = Callable[[Callable[[Any, Any], Any], Iterable[Any]], Iterable[tuple[Any, Any]]]


def _in_turn(work: Callable[[Any, Any], Any], items: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    return ((item, work(None, item)) for item in items)


def with_shared_types(
    dataset: Dataset,
    memory: Memory,
    map: _Map = _in_turn,
    is_integer: Callable[[str], bool] = lambda column: False,
    saved: Location | None = None,
) -> Dataset:
    """The same files, each read in the widest types that any of them needs.

    Args:
        is_integer: Whether a column must hold integers, so that the shard with floats is the one at fault.
        saved: A file that keeps each shard's own types for the next run.
    """
    shards = [part for part in dataset.parts if isinstance(part.format, JsonLines)]
    if len(shards) < 2:
        return dataset
    types_of = _own_types(shards, memory, map, saved)
    seen: dict[str, dict[pa.DataType, None]] = {}  # in the order of the files, so that every run agrees
    for types in types_of.values():
        for field in types.schema:
            seen.setdefault(field.name, {})[field.type] = None

    def widened(part: DataFile) -> DataFile:
        if not isinstance(part.format, JsonLines) or (own := types_of.get(part.name)) is None:
            return part
        wider = []
        for field in own.schema:
            numbers = [pa.uint64()] if field.name not in own.signed else []
            numbers += [pa.float64()] if field.name not in own.inexact else []
            may_become = partial(_may_become, numbers, is_integer)
            type = field.type
            for other in seen[field.name]:
                type = _wider(type, other, field.name, may_become)
            wider += [(field.name, type)] if type != field.type else []
        return replace(part, format=replace(part.format, widened=tuple(wider)))

    return replace(dataset, parts=tuple(widened(part) for part in dataset.parts))


def _may_become(
    numbers: list[pa.DataType], is_integer: Callable[[str], bool], name: str, type: pa.DataType
) -> bool:
    return type in numbers and not (pa.types.is_floating(type) and is_integer(name))


def _wider(
    own: pa.DataType, other: pa.DataType, name: str, may_become: Callable[[str, pa.DataType], bool]
) -> pa.DataType:
    """What contradicts `own` is left for the scan to report, and so is a field that it lacks."""
    if pa.types.is_list(own) and pa.types.is_list(other):
        return pa.list_(_wider(own.value_type, other.value_type, name, may_become))
    if pa.types.is_struct(own) and pa.types.is_struct(other):
        others = {field.name: field.type for field in other}
        return pa.struct(
            each.with_type(
                _wider(each.type, others.get(each.name, each.type), f"{name}.{each.name}", may_become)
            )
            for each in own
        )
    return other if pa.types.is_null(own) or (pa.types.is_integer(own) and may_become(name, other)) else own


def _own_types(
    shards: Sequence[DataFile], memory: Memory, map: _Map, saved: Location | None
) -> dict[str, LineTypes]:
    """By name, of those that can be read."""
    keys = {part.name: _digest(repr((str(part.location), part.size, part.version))) for part in shards}
    earlier = _restored(saved) if saved else {}
    unknown = (part for part in shards if keys[part.name] not in earlier)
    found = earlier | {keys[part.name]: types for part, types in map(partial(_survey, memory), unknown)}
    current = {key: types for key in keys.values() if (types := found[key])}
    if saved and current.keys() != earlier.keys():
        text = json.dumps(
            {key: [each[0].serialize().hex().decode(), *each[1:]] for key, each in current.items()}
        )
        saved.write(f"{text}\n{_digest(text)}".encode())
    return {name: current[key] for name, key in keys.items() if key in current}


def _survey(memory: Memory, engine: object, part: DataFile) -> LineTypes | None:
    assert isinstance(part.format, JsonLines)
    try:
        with open_source(part.location) as source, source.fetching(lambda: [(0, source.size)]) as fetched:
            return part.format.types_of(fetched, memory)
    except (Unreadable, FileNotFoundError):
        return None  # The scan says why.


def _restored(saved: Location) -> dict[str, LineTypes]:
    """Nothing if the file is damaged."""
    text, _, checksum = saved.read_if_there(limits.SIDE_FILE_BYTES).decode("latin-1").rpartition("\n")
    if checksum != _digest(text):
        return {}
    return {
        key: LineTypes(pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(schema))), *rest)
        for key, (schema, *rest) in json.loads(text).items()
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
