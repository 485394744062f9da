"""From the DATA arguments to the files that they stand for."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.roles import SUCCESS, TEMPORARY, Role, role_of
from datacheck.inputs.table_formats import is_table_log, refuse_tables
from datacheck.lazy import cached_property
from datacheck.storage import Location, locate
from datacheck.storage.location import Entry
from datacheck.storage.partitions import Partition, is_partition, partition_of, up_through_partitions

_FILES_NAMED = 20  # for one kind of finding
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class DataFile:
    location: Location
    name: str  # below DATA, or below the common parent of several
    size: int
    version: tuple[int | None, ...]  # as it was listed
    partition: Partition
    root: int  # which DATA it belongs to


@dataclass(frozen=True)
class Root:
    """One DATA argument, or as much of a glob as lies in one folder, which has a Merlin schema of its own."""

    given: Location
    base: Location  # itself, or the folder of a file, or what a glob starts from
    folder: Location  # the same, but for a glob
    others: Mapping[str, Role] = field(default_factory=dict)  # the selected files that are not scanned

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

    def unscanned(self) -> Iterator[Finding]:
        """A finding for whatever may be data and is not among the parts."""
        scanned = {part.location for part in self.parts}
        skipped: set[str] = set()
        unfinished: dict[Location, list[str]] = {}  # by the folder of the job
        for root in self.roots:
            for path, role in root.others.items():
                if role not in (Role.SKIPPED, Role.UNFINISHED) or (file := root.folder / path) in scanned:
                    continue
                if role is Role.SKIPPED:
                    skipped.add(file.below(self.parent))
                else:
                    job = root.folder / f"/{path}".partition(f"/{TEMPORARY}/")[0].lstrip("/")
                    unfinished.setdefault(job, []).append(file.below(self.parent))
        for job, names in unfinished.items():
            if (job / SUCCESS).is_file():  # The job ended, and these are left from tasks that it gave up.
                skipped.update(names)
            else:
                message = f"It holds parts, and there is no {SUCCESS}: its job is still running, or died."
                yield Finding.error("unfinished_job", message, file=(job / TEMPORARY).below(self.parent))
        message = (
            "It may be data, but it is hidden or is not Parquet. It was not scanned, "
            "and no clean copy has it. If a trainer reads it, validate it by its own name."
        )
        yield from for_each_file(Finding.warning("skipped_file", message), sorted(skipped), _FILES_NAMED)

    def changes_since_listed(self) -> Iterator[Finding]:
        """List each DATA again. A verdict must hold for the files that a trainer finds once the run ends."""
        now: dict[str, Entry] = {}
        for given in dict.fromkeys(root.given for root in self.roots):
            for root, entries in _select(given):
                now |= {(root.folder / path).below(self.parent): entry for path, entry in entries.items()}
        listed = {part.name: Entry(part.size, part.version) for part in self.parts}
        for names, what in (
            (listed.keys() - now.keys(), "was deleted during the run"),
            (now.keys() - listed.keys(), "was added during the run, and was not scanned"),
            (
                {name for name in listed.keys() & now.keys() if listed[name] != now[name]},
                "changed during the run",
            ),
        ):
            finding = Finding.error(
                "unreadable_file", f"It {what}. Validate again once the writer has ended."
            )
            yield from for_each_file(finding, sorted(names), _FILES_NAMED)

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
    if len(locations) > 1:
        locations = [each for each in locations if not _lies_beside_data(each)] or locations
    selections = []
    for location in locations:
        if not (selected := _select(location)):
            is_glob = _WILDCARD.search(location.below(_base_of_glob(location)))
            raise UsageError(f"{location} {'matches no Parquet file' if is_glob else 'does not exist'}.")
        selections += selected
    roots = tuple(root for root, _ in selections)
    parent = _common_parent([root.base for root in roots])
    parts: dict[str, DataFile] = {}
    for index, (root, entries) in enumerate(selections):
        *_, above_partitions = up_through_partitions(root.folder)
        for relative, entry in entries.items():
            location = root.folder / relative
            partition = partition_of(location.below(above_partitions))
            parts.setdefault(
                location.path, DataFile(location, location.below(parent), *entry, partition, index)
            )
    return Dataset(parent, roots, tuple(sorted(parts.values(), key=lambda part: part.name)))


def _lies_beside_data(named: Location) -> bool:
    """The shell expands `train/*` to markers, side files and `categories` too. All else is meant."""
    if named.is_file():
        return role_of(named.parent, named.name, named.entry().size) in (Role.MARKER, Role.COMPANION)
    if named.name == "categories" and (files := named.files()):
        return all(
            role_of(named.parent, f"categories/{path}", size) is Role.COMPANION
            for path, size in files.items()
        )
    return is_table_log(named.name) or (named.name == TEMPORARY and named.is_folder() and not named.files())


def _select(given: Location) -> list[tuple[Root, dict[str, Entry]]]:
    """Each root, with its parts by their paths from its folder. Empty if there is no such path."""
    if given.is_folder():
        listing = given.listing(enter=lambda name: name != ".git")
        refuse_tables(given, listing)
        if given.name == TEMPORARY:  # It comes from a shell's expansion, and its parts are not committed.
            data, others = _sorted_by_role(
                given.parent, {f"{TEMPORARY}/{path}": entry for path, entry in listing.items()}
            )
            return [(Root(given, given.parent, given.parent, others), data)]
        data, others = _sorted_by_role(given, listing)
        return [(Root(given, given, given, others), data)]
    if given.is_file():
        return [(Root(given, given.parent, given.parent), {given.name: given.entry()})]

    base = _base_of_glob(given)
    if not _WILDCARD.search(given.below(base)):
        return []
    pattern = given.below(base).split("/")
    listing = base.listing(enter=lambda name: "**" in pattern or not name.startswith("."))
    data, others = _sorted_by_role(
        base, {path: entry for path, entry in listing.items() if _matches(pattern, path.split("/"))}
    )
    by_folder: dict[str, dict[str, Entry]] = {}
    for path, entry in data.items():
        folder = "/".join(takewhile(lambda step: not is_partition(step), path.split("/")[:-1]))
        by_folder.setdefault(folder, {})[path.removeprefix(folder).lstrip("/")] = entry
    # The first root answers for all that the glob matches and that is reported instead of scanned.
    reported = {path: role for path, role in others.items() if role in (Role.SKIPPED, Role.UNFINISHED)}
    return [
        (Root(given, base, base / folder, {} if at else _seen_from(folder, reported)), entries)
        for at, (folder, entries) in enumerate(sorted(by_folder.items()))
    ]


def _seen_from(folder: str, roles: Mapping[str, Role]) -> dict[str, Role]:
    return {posixpath.relpath(f"/{path}", f"/{folder}"): role for path, role in roles.items()}


def _sorted_by_role(
    folder: Location, listing: Mapping[str, Entry]
) -> tuple[dict[str, Entry], dict[str, Role]]:
    """The data, and the role of every other file."""
    roles = {path: role_of(folder, path, entry.size) for path, entry in listing.items()}
    data = {path: entry for path, entry in listing.items() if roles[path] is Role.DATA}
    return data, {path: role for path, role in roles.items() if role is not Role.DATA}


def _base_of_glob(given: Location) -> Location:
    """A folder that exists is taken as it is spelled, brackets and all."""
    base = given.parent
    while _WILDCARD.search(base.path) and base != base.parent and not base.is_folder():
        base = base.parent
    return base


def _matches(pattern: list[str], path: list[str]) -> bool:
    """A glob selects a file by its own path, or by that of a folder above it."""
    if not pattern or not path:
        return not pattern
    if pattern[0] == "**":
        return _matches(pattern[1:], path) or _matches(pattern, path[1:])
    return fnmatchcase(path[0], pattern[0]) and _matches(pattern[1:], path[1:])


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


def for_each_file(finding: Finding, files: Sequence[str], most: int | None) -> Iterator[Finding]:
    """The finding for each of the first files. The last of them says how many more there are."""
    if not files:
        return
    *named, last = files[:most]
    yield from (replace(finding, file=file) for file in named)
    more = len(files) - len(named) - 1
    also = f" The same holds for {more:,} more {'file' if more == 1 else 'files'}." if more else ""
    yield replace(finding, file=last, message=finding.message + also)
