"""From the DATA arguments to the files that they stand for."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

from datacheck.errors import UsageError
from datacheck.lazy import cached_property
from datacheck.storage import Location, locate, open_source
from datacheck.storage.partitions import Partition, is_partition, partition_of, up_through_partitions

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_OTHER_SUFFIXES = (".json", ".pbtxt", ".pb", ".txt", ".md", ".yaml", ".yml", ".pkl", ".crc")
_BARE_PART = re.compile(r"(part|\d)[^.]*")  # as Hive and Impala name their files
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class DataFile:
    location: Location
    name: str  # below DATA, or below the common parent of several
    size: int
    partition: Partition
    root: int  # which DATA it belongs to


@dataclass(frozen=True)
class Root:
    """One DATA argument, or as much of a glob as lies in one folder, which has a Merlin schema of its own."""

    given: Location
    base: Location  # itself, or the folder of a file, or what a glob starts from
    folder: Location  # the same, but for a glob
    others: tuple[str, ...] = ()  # the files below a folder that are not data

    @property
    def is_folder(self) -> bool:
        """False for a file or a glob, which select among a folder's files."""
        return self.given == self.folder


@dataclass(frozen=True)
class Dataset:
    parent: Location
    roots: tuple[Root, ...]
    parts: tuple[DataFile, ...]  # by name

    @cached_property
    def given(self) -> frozenset[str]:
        """Each DATA, by its path below the parent."""
        return frozenset(root.given.below(self.parent) for root in self.roots)

    def folders_without_parts(self) -> list[str]:
        filled = {part.name[:end] for part in self.parts for end, sign in enumerate(part.name) if sign == "/"}
        names = (root.given.below(self.parent) for root in self.roots if root.is_folder)
        return [name for name in names if name and name not in filled]


def discover(data: Any, filesystem: Any = None) -> Dataset:
    """`data` is a path or URL, or a list of them."""
    data = data if isinstance(data, list | tuple) else [data]
    if not data:
        raise UsageError("No data was given.")
    locations = [locate(given, filesystem, on_filesystem=True) for given in data]
    if len(locations) > 1:  # the shell expands `train/*` to the side files and to `categories` too
        locations = [each for each in locations if not _lies_beside_data(each)] or locations
    selections = [selection for location in locations for selection in _select(location)]
    roots = tuple(root for root, _ in selections)
    parent = _common_parent([root.base for root in roots])
    parts: dict[str, DataFile] = {}
    for index, (root, sizes) in enumerate(selections):
        *_, above_partitions = up_through_partitions(root.folder)
        for relative, size in sizes.items():
            location = root.folder / relative
            partition = partition_of(location.below(above_partitions))
            parts.setdefault(
                location.path, DataFile(location, location.below(parent), size, partition, index)
            )
    return Dataset(parent, roots, tuple(sorted(parts.values(), key=lambda part: part.name)))


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _lies_beside_data(location: Location) -> bool:
    if location.name in ("categories", "_temporary"):
        return location.is_folder()
    is_side_file = is_hidden(location.name) or location.name.lower().endswith(_OTHER_SUFFIXES)
    return is_side_file and not location.name.lower().endswith(_PARQUET_SUFFIXES) and location.is_file()


def _select(given: Location) -> list[tuple[Root, dict[str, int]]]:
    """Each root, with the sizes of its parts by their paths from its folder."""
    if given.is_folder():
        files = given.files(enter=lambda name: not is_hidden(name) or name == ".merlin")
        data = {name: size for name, size in files.items() if _is_data(given, name)}
        return [(Root(given, given, given, tuple(name for name in files if name not in data)), data)]
    if given.is_file():
        return [(Root(given, given.parent, given.parent), {given.name: given.info().size})]

    # A folder that exists is taken as it is spelled, brackets and all.
    base = given.parent
    while _WILDCARD.search(base.path) and base != base.parent and not base.is_folder():
        base = base.parent
    if not _WILDCARD.search(given.below(base)):
        raise UsageError(f"{given} does not exist.")
    pattern = given.below(base).split("/")
    by_folder: dict[str, dict[str, int]] = {}
    for name, size in base.files(enter=lambda name: not is_hidden(name)).items():
        if _matches(pattern, name.split("/")) and _is_data(base, name):
            folder = "/".join(takewhile(lambda step: not is_partition(step), name.split("/")[:-1]))
            by_folder.setdefault(folder, {})[name.removeprefix(folder).lstrip("/")] = size
    if not by_folder:
        raise UsageError(f"{given} matches no Parquet file.")
    return [(Root(given, base, base / folder), data) for folder, data in sorted(by_folder.items())]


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
        return True  # a broken link may stand for a whole folder of parts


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
