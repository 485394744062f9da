"""From the DATA arguments to the files that they stand for."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.formats.base import Format
from datacheck.inputs.formats.choosing import Formats
from datacheck.inputs.roles import SUCCESS, TEMPORARY, Role
from datacheck.inputs.selection import Root, lies_beside_data, nothing_selected, select
from datacheck.lazy import cached_property
from datacheck.storage import Location, locate
from datacheck.storage.location import Entry
from datacheck.storage.partitions import Partition, partition_of, up_through_partitions

_FILES_NAMED = 20  # for one kind of finding


@dataclass(frozen=True)
class DataFile:
    location: Location
    name: str  # below DATA, or below the common parent of several
    size: int
    version: tuple[int | None, ...]  # as it was listed
    partition: Partition
    root: int  # which DATA it belongs to
    format: Format | None = None  # None for Parquet


@dataclass(frozen=True)
class Dataset:
    parent: Location
    roots: tuple[Root, ...]
    parts: tuple[DataFile, ...]  # by name
    formats: Formats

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
            "It may be data, but it is hidden or is not in the format of the others. It was not scanned, "
            "and no clean copy has it. If a trainer reads it, validate it by its own name."
        )
        yield from for_each_file(Finding.warning("skipped_file", message), sorted(skipped), _FILES_NAMED)

    def changes_since_listed(self) -> Iterator[Finding]:
        """List each DATA again. A verdict must hold for the files that a trainer finds once the run ends."""
        now: dict[str, Entry] = {}
        for given in dict.fromkeys(root.given for root in self.roots):
            for root, parts in select(given, self.formats):
                now |= {(root.folder / path).below(self.parent): each.entry for path, each in parts.items()}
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


def discover(data: Any, filesystem: Any = None, formats: Formats | None = None) -> Dataset:
    """`data` is a path or URL, or a list of them."""
    data, formats = data if isinstance(data, list | tuple) else [data], formats or Formats()
    if not data:
        raise UsageError("No data was given.")
    locations = [locate(given, filesystem, on_filesystem=True) for given in data]
    if len(locations) > 1:
        locations = [each for each in locations if not lies_beside_data(each)] or locations
    selections = []
    for location in locations:
        if not (selected := select(location, formats)):
            raise nothing_selected(location)
        selections += selected
    roots = tuple(root for root, _ in selections)
    parent = _common_parent([root.base for root in roots])
    parts: dict[str, DataFile] = {}
    for index, (root, entries) in enumerate(selections):
        *_, above_partitions = up_through_partitions(root.folder)
        for relative, (entry, format) in entries.items():
            location = root.folder / relative
            partition = partition_of(location.below(above_partitions))
            parts.setdefault(
                location.path, DataFile(location, location.below(parent), *entry, partition, index, format)
            )
    return Dataset(parent, roots, tuple(sorted(parts.values(), key=lambda part: part.name)), formats)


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
