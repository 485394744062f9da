"""Which files one DATA argument selects, and which of those are scanned."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import field
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from datacheck.errors import UsageError
from datacheck.inputs.formats import saved_dataset
from datacheck.inputs.formats.arrays import Npy, RawIds
from datacheck.inputs.formats.arrow_ipc import ArrowIpc
from datacheck.inputs.formats.base import Format
from datacheck.inputs.formats.choosing import Formats, needs_dtype
from datacheck.inputs.formats.json_lines import JsonLines
from datacheck.inputs.formats.megatron import Megatron
from datacheck.inputs.roles import (
    TEMPORARY,
    Role,
    first_json_key,
    holds_json_lines,
    holds_parquet,
    is_visible,
    role_of,
)
from datacheck.inputs.tables.recognising import is_table_log, refuse_tables, snapshot_at
from datacheck.inputs.tables.snapshot import Snapshot, TableVersion
from datacheck.records import record
from datacheck.storage import Location
from datacheck.storage.local import Entry
from datacheck.storage.partitions import is_partition

_WILDCARD = re.compile(r"[*?[]")
_ELSEWHERE = "elsewhere"  # starts the name of a table's file that lies outside its folder
# A folder is read in one format, the first of these that it has. The others tend to be its sources or caches.
_PRECEDENCE = Megatron, RawIds, ArrowIpc, Npy, JsonLines


@record
class Root:
    """One DATA argument, or as much of a glob as lies in one folder, which has a Merlin schema of its own."""

    given: Location
    base: Location  # itself, or the folder of a file, or what a glob starts from
    folder: Location  # the same, but for a glob
    others: Mapping[str, Role] = field(default_factory=dict)  # the selected files that are not scanned
    table: TableVersion | None = None
    listing: Mapping[str, Entry] | None = None  # of a local folder, with all that lies in it

    def is_as_listed(self) -> bool:
        """True if no file in it has changed. False also where this quick test does not apply."""
        return self.listing is not None and self.listing == _listing_of(self.folder)

    @property
    def is_folder(self) -> bool:
        """False for a file or a glob, which select among a folder's files."""
        return self.given == self.folder


class ListedPart(NamedTuple):
    entry: Entry
    format: Format | None = None  # None for Parquet
    location: Location | None = None  # if it may lie outside the root's folder


Selection = tuple[Root, dict[str, ListedPart]]  # a root, and its parts by their paths from its folder


def lies_beside_data(named: Location) -> bool:
    """The shell expands `train/*` to markers, side files and `categories` too. All else is meant."""
    if named.is_file():
        return role_of(named.parent, named.name, named.entry().size) in (Role.MARKER, Role.COMPANION)
    if named.name == "categories" and (files := named.files()):
        return all(
            role_of(named.parent, f"categories/{path}", size) is Role.COMPANION
            for path, size in files.items()
        )
    return is_table_log(named.name) or (named.name == TEMPORARY and named.is_folder() and not named.files())


def select(given: Location, formats: Formats) -> list[Selection]:
    """Empty if there is no such path."""
    if given.is_folder():
        return _of_folder(given, formats)
    if given.is_file():
        snapshot = snapshot_at(given, (), formats.table_version)
        return [of_table(snapshot) if snapshot else _of_file(given, formats)]
    if _WILDCARD.search(given.below(base := _base_of_glob(given))):
        return _of_glob(given, base, formats)
    by_prefix = given.parent / f"{given.name}.idx"  # as Megatron's own `--data-path` names it
    return [_of_file(by_prefix, formats)] if by_prefix.is_file() else []


def nothing_selected(given: Location) -> UsageError:
    is_glob = _WILDCARD.search(given.below(_base_of_glob(given)))
    return UsageError(f"{given} {'matches no data file' if is_glob else 'does not exist'}.")


def of_table(snapshot: Snapshot) -> Selection:
    folder, parts = snapshot.folder, {}
    for location, size, file in snapshot.files:
        # A table's files never change, but on a local disk it costs nothing to notice one that did.
        entry = location.entry() if location.is_local and location.is_file() else Entry(size, ())
        path = (
            location.below(folder) if folder.holds(location) else f"{_ELSEWHERE}/{location.path.lstrip('/')}"
        )
        if path in parts:
            raise UsageError(f"The table {folder} has the file {location} twice, so its rows are read twice.")
        parts[path] = ListedPart(entry, file, location)
    return Root(folder, folder, folder, table=snapshot.version), parts


def _of_file(given: Location, formats: Formats) -> Selection:
    if given.name.endswith(".idx") and (ids := given.parent / f"{given.name[:-3]}bin").is_file():
        given = ids
    format = formats.of(given, lambda name: (given.parent / name).is_file())
    if format is None and given.name.endswith(".bin") and not holds_parquet(given):
        raise needs_dtype(given)
    selected = _selected(given.entry(), None if format and holds_parquet(given) else format)
    return Root(given, given.parent, given.parent), {given.name: selected}


def _listing_of(folder: Location) -> dict[str, Entry]:
    return folder.listing(enter=lambda name: name != ".git")


def _of_folder(given: Location, formats: Formats) -> list[Selection]:
    listing = _listing_of(given)
    if snapshot := snapshot_at(given, listing, formats.table_version):
        return [of_table(snapshot)]
    refuse_tables(given, listing)
    if given.name == TEMPORARY:  # It comes from a shell's expansion, and its parts are not committed.
        listing = {f"{TEMPORARY}/{path}": entry for path, entry in listing.items()}
        data, others = _sorted_by_role(given.parent, listing, formats)
        return [(Root(given, given.parent, given.parent, others), data)]
    data, others = _sorted_by_role(given, listing, formats)
    splits = saved_dataset.splits_in(given, listing)
    if not splits or not all(path.partition("/")[0] in splits for path in data):
        return [(Root(given, given, given, others, listing=listing if given.is_local else None), data)]
    return [
        (
            Root(given / split, given, given / split, {} if at else _seen_from(split, _reported(others))),
            {path.partition("/")[2]: each for path, each in data.items() if path.startswith(f"{split}/")},
        )
        for at, split in enumerate(splits)
    ]


def _of_glob(given: Location, base: Location, formats: Formats) -> list[Selection]:
    pattern = given.below(base).split("/")
    listing = base.listing(enter=lambda name: "**" in pattern or not name.startswith("."))
    matched = {path: entry for path, entry in listing.items() if _matches(pattern, path.split("/"))}
    data, others = _sorted_by_role(base, matched, formats, beside=listing)
    by_folder: dict[str, dict[str, ListedPart]] = {}
    for path, selected in data.items():
        folder = "/".join(takewhile(lambda step: not is_partition(step), path.split("/")[:-1]))
        by_folder.setdefault(folder, {})[path.removeprefix(folder).lstrip("/")] = selected
    return [
        (Root(given, base, base / folder, {} if at else _seen_from(folder, _reported(others))), parts)
        for at, (folder, parts) in enumerate(sorted(by_folder.items()))
    ]


def _reported(roles: Mapping[str, Role]) -> dict[str, Role]:
    """Where one argument gives several roots, the first answers for these."""
    return {path: role for path, role in roles.items() if role in (Role.SKIPPED, Role.UNFINISHED)}


def _seen_from(folder: str, roles: Mapping[str, Role]) -> dict[str, Role]:
    return {posixpath.relpath(f"/{path}", f"/{folder}"): role for path, role in roles.items()}


def _sorted_by_role(
    folder: Location, listing: Mapping[str, Entry], formats: Formats, beside: Container[str] = ()
) -> tuple[dict[str, ListedPart], dict[str, Role]]:
    """The data, and the role of every other file. `beside` has files that are there, and are not selected."""
    roles = {path: role_of(folder, path, entry.size) for path, entry in listing.items()}
    data = {path: ListedPart(entry) for path, entry in listing.items() if roles[path] is Role.DATA}
    if not data and (shards := saved_dataset.shards_in(folder, listing)):
        # A shard that is named and not there is found missing by the scan.
        paths = [path for each in shards.values() for path in each]
        data = {path: ListedPart(listing.get(path, Entry(0, ())), ArrowIpc()) for path in paths}
        roles |= {
            path: Role.MARKER for path in roles if saved_dataset.is_bookkeeping(posixpath.basename(path))
        }
    elif not data:
        candidates = [path for path, role in roles.items() if role is Role.SKIPPED and is_visible(path)]
        chosen = _in_one_format(folder, candidates, formats, lambda path: path in listing or path in beside)
        chosen |= _shards_of_one_line(folder, chosen, roles)
        data = {path: _selected(listing[path], format) for path, format in chosen.items()}
        indices = (format.index.below(folder) for format in chosen.values() if isinstance(format, Megatron))
        roles |= dict.fromkeys(indices, Role.MARKER)
    return data, {path: role for path, role in roles.items() if path not in data}


def _in_one_format(
    folder: Location, paths: Sequence[str], formats: Formats, exists: Callable[[str], bool]
) -> dict[str, Format]:
    found: dict[type[Format], dict[str, Format]] = defaultdict(dict)
    for path in paths:
        format = formats.of(file := folder / path, lambda name: exists((file.parent / name).below(folder)))
        if format and (not path.endswith(".json") or holds_json_lines(file)):
            found[type(format)][path] = format
    if not found and (raw := [path for path in paths if path.endswith(".bin")]):
        raise needs_dtype(folder / min(raw))
    return next((found[kind] for kind in _PRECEDENCE if kind in found), {})


def _shards_of_one_line(
    folder: Location, chosen: Mapping[str, Format], roles: Mapping[str, Role]
) -> dict[str, Format]:
    """A `.json` file with one object may be settings. It is a shard if it begins as the other shards do."""
    shards = [path for path, format in chosen.items() if format == JsonLines(None)]
    left = (path for path, role in roles.items() if role in (Role.COMPANION, Role.SKIPPED))
    others = [path for path in left if path.endswith(".json") and path not in chosen and is_visible(path)]
    if not (shards and others):
        return {}
    keys = {first_json_key(folder / path) for path in (min(shards), max(shards))} - {None}
    return {path: JsonLines(None) for path in others if first_json_key(folder / path) in keys}


def _selected(entry: Entry, format: Format | None) -> ListedPart:
    if isinstance(format, Megatron):  # Its rows change with its index too.
        entry = Entry(entry.size, (*entry.version, *format.index.entry().version))
    return ListedPart(entry, format)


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
