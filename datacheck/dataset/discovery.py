"""From the DATA arguments to the files that they stand for."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from datacheck.dataset.partitions import Partition, partition_of, up_through_partitions
from datacheck.errors import UsageError
from datacheck.storage import Location, Pathlike, locate, open_source

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_OTHER_SUFFIXES = (".json", ".pbtxt", ".pb", ".txt", ".md", ".yaml", ".yml", ".pkl", ".crc")
_BARE_PART = re.compile(r"(part|\d)[^.]*")  # as Hive and Impala name their files
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Part:
    location: Location
    name: str  # below DATA, or below the common parent of several
    size: int
    partition: Partition
    root: int  # which DATA it belongs to


@dataclass(frozen=True)
class Root:
    """One DATA argument."""

    given: Location
    folder: Location  # itself, or the folder of a file, or what a glob starts from
    others: tuple[str, ...] = ()  # the files below a folder that are not data

    @property
    def is_folder(self) -> bool:
        """False for a file or a glob, which select among a folder's files."""
        return self.given == self.folder


@dataclass(frozen=True)
class Dataset:
    parent: Location
    roots: tuple[Root, ...]
    parts: tuple[Part, ...]  # by name


def discover(data: Sequence[Pathlike | Location], filesystem: Any = None) -> Dataset:
    if not data:
        raise UsageError("No data was given.")
    selections = [_select(locate(given, filesystem, on_filesystem=True)) for given in data]
    roots = tuple(root for root, _ in selections)
    parent = _common_parent([root.folder for root in roots])
    parts: dict[str, Part] = {}
    for index, (root, sizes) in enumerate(selections):
        *_, above_partitions = up_through_partitions(root.folder)
        for relative, size in sizes.items():
            location = root.folder / relative
            partition = partition_of(location.below(above_partitions))
            parts.setdefault(location.path, Part(location, location.below(parent), size, partition, index))
    return Dataset(parent, roots, tuple(sorted(parts.values(), key=lambda part: part.name)))


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _select(given: Location) -> tuple[Root, dict[str, int]]:
    if given.is_folder():
        files = given.files(enter=lambda name: not is_hidden(name) or name == ".merlin")
        data = {name: size for name, size in files.items() if _is_data(given, name)}
        return Root(given, given, tuple(name for name in files if name not in data)), data
    if given.is_file():
        # The shell expands `train/*` to the side files too.
        is_side_file = given.name.lower().endswith(_OTHER_SUFFIXES) or given.name in (
            "_metadata",
            "_common_metadata",
            "_SUCCESS",
        )
        return Root(given, given.parent), {} if is_side_file else {given.name: given.info().size}
    if not (wildcard := _WILDCARD.search(given.path)):
        raise UsageError(f"{given} does not exist.")
    folder = replace(given, path=posixpath.dirname(given.path[: wildcard.start()]))
    pattern = given.below(folder).split("/")
    files = folder.files(enter=lambda name: not is_hidden(name))
    data = {
        name: size
        for name, size in files.items()
        if _matches(pattern, name.split("/")) and _is_data(folder, name)
    }
    if not data:
        raise UsageError(f"{given} matches no Parquet file.")
    return Root(given, folder), data


def _matches(pattern: list[str], path: list[str]) -> bool:
    """A glob selects a file by its own path, or by that of a folder above it."""
    if not pattern or not path:
        return not pattern
    if pattern[0] == "**":
        return _matches(pattern[1:], path) or _matches(pattern, path[1:])
    return fnmatchcase(path[0], pattern[0]) and _matches(pattern[1:], path[1:])


def _is_data(folder: Location, path: str) -> bool:
    *folders, name = path.split("/")
    if (
        any(map(is_hidden, [*folders, name]))
        or "categories" in folders
        or name.lower().endswith(_OTHER_SUFFIXES)
    ):
        return False
    if name.lower().endswith(_PARQUET_SUFFIXES) or _BARE_PART.fullmatch(name):
        return True
    try:
        with open_source(folder / path) as source:
            return source.read(0, 4) == b"PAR1"
    except FileNotFoundError:
        return False


def _common_parent(folders: list[Location]) -> Location:
    path = (
        posixpath.commonpath([folder.path for folder in folders])
        if len({f.scheme for f in folders}) == 1
        else ""
    )
    if not path:
        raise UsageError(
            f"{folders[0]} and {folders[-1]} have no parent in common. Validate them in separate runs."
        )
    return replace(folders[0], path=path)
