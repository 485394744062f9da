"""Keys that are left empty though no earlier layer sets them, which is likely a value forgotten."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from datacheck.findings import Finding
from datacheck.schema.declaration import Declaration, is_pattern, matches

Path = tuple[str, ...]


def empty_keys(declaration: Declaration) -> Iterator[Finding]:
    if declaration.settings.get("extends") == "auto":  # what lies beneath is known only with the data
        return
    for index, layer in enumerate(declaration.layers):
        for path in _empty_paths(layer):
            if not _is_set(path, declaration.layers[:index]):
                yield _finding(path, None)
    named = declaration.settings.get("vocabularies") or {}
    for index, (name, keys) in enumerate(declaration.entries):
        for path in _empty_paths(keys):
            earlier = [
                _resolved(each, named) for key, each in declaration.entries[:index] if _overlap(key, name)
            ]
            if not _is_set(path, earlier):
                yield _finding(("columns", name, *path), name)


def _overlap(first: str, second: str) -> bool:
    return matches(first, second) or matches(second, first) or (is_pattern(first) and is_pattern(second))


def _resolved(keys: Any, named: dict[str, Any]) -> Any:
    name = (keys or {}).get("vocabulary")
    return keys | {"vocabulary": named.get(name, name)} if isinstance(name, str) else keys


def _empty_paths(keys: Any, path: Path = ()) -> Iterator[Path]:
    if path == ("model", "config") or path[-1:] == ("values",):  # another program's keys, or no keys at all
        return
    if isinstance(keys, dict):
        for key, value in keys.items():
            yield from [(*path, str(key))] if value is None else _empty_paths(value, (*path, str(key)))
    elif isinstance(keys, list | tuple):
        for value in keys:
            yield from _empty_paths(value, path)


def _is_set(path: Path, earlier: Sequence[Any]) -> bool:
    found = list(earlier)
    for key in path:
        levels = [each for value in found for each in (value if isinstance(value, list) else [value])]
        found = [each.get(key) for each in levels if isinstance(each, dict)]
    return any(each is not None for each in found)


def _finding(path: Path, column: str | None) -> Finding:
    message = (
        f"{'.'.join(path)} is left empty, so it declares nothing, and there is nothing for it to unset. "
        "Give it a value, or remove it."
    )
    return Finding.warning("ambiguous_declaration", message, column=column)
