"""The local files that a declaration was read from, and whether they still say the same."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from datacheck.api.schemas import Schema
from datacheck.errors import DatacheckError
from datacheck.plan.contract import Contract
from datacheck.schema.categorify import parts_of
from datacheck.schema.declaration import Declaration
from datacheck.schema.document import parse_document, read_text
from datacheck.storage import Location, locate
from datacheck.tokens import checkpoints

# File times move in ticks. A file written this recently could change again and keep its time.
_TICK_NS = 20_000_000

Stamp = tuple[int, int, int] | None


class FileWatch:
    def __init__(self, schema: Any, declaration: Declaration | None, model: Any) -> None:
        self._stamps: dict[str, Stamp] = {}
        self._started, self._is_settled = time.time_ns(), True
        self._is_fixed = isinstance(schema, Schema)  # read once, as its owner asked
        files = [*_named_in(model, locate("."))]
        if declaration and not self._is_fixed:
            files += [*_extended(schema, locate(".")), *filter(None, [declaration.merlin_file])]
            files += _named_in(declaration.settings.get("model"), declaration.folder)
        for file in files:
            self._add(file)

    def add_contract(self, contract: Contract) -> None:
        for name, vocabulary in () if self._is_fixed else contract.vocabularies():
            spec = contract.schema.column(name)
            encoded_by = contract.schema.mapping_file_of(name) if spec and spec.encodes else None
            for file in filter(None, [vocabulary.file, encoded_by]):
                for part in (file, *parts_of(file)) if file.is_local else ():
                    self._add(part)

    def is_unchanged(self) -> bool:
        return self._is_settled and all(_stamp(path) == stamp for path, stamp in self._stamps.items())

    def _add(self, file: Location) -> None:
        if file.is_local and file.path not in self._stamps:
            stamp = _stamp(file.path)
            self._stamps = self._stamps | {file.path: stamp}  # Another thread may be reading the old one.
            if stamp and self._started - _TICK_NS < stamp[0] < time.time_ns() + _TICK_NS:
                self._is_settled = False


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size


def _local(given: Any, folder: Location) -> Location | None:
    if isinstance(given, Location):
        return given if given.is_local else None
    if isinstance(given, str | os.PathLike) and folder.is_local and "://" not in os.fspath(given):
        return folder.refer_to(os.fspath(given))
    return None


def _named_in(settings: Any, folder: Location) -> Iterator[Location]:
    """Which of a trainer's keys are paths is its adapter's business, so any that names a file counts."""
    if isinstance(settings, Mapping):
        for value in settings.values():
            yield from _named_in(value, folder)
    elif (file := _local(settings, folder)) and _stamp(file.path):
        yield file
        if file.is_folder():
            yield from (file / name for name in checkpoints.FILES)


def _extended(schema: Any, folder: Location) -> Iterator[Location]:
    """The schema's own file, and those that it extends."""
    if file := _local(schema, folder):
        yield file
        with suppress(DatacheckError):  # Not every declaration is YAML, but only YAML and JSON can extend.
            yield from _extended(parse_document(read_text(file), str(file)), file.parent)
    elif isinstance(schema, Mapping) and schema.get("extends") != "auto":
        yield from _extended(schema.get("extends"), folder)
