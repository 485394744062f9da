"""From the DATA arguments to the files that they stand for."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from datacheck.errors import RetryableError, UsageError
from datacheck.findings import Finding
from datacheck.inputs.formats.base import Format
from datacheck.inputs.formats.choosing import Formats
from datacheck.inputs.roles import SUCCESS, TEMPORARY, Role
from datacheck.inputs.selection import Root, Selection, lies_beside_data, nothing_selected, of_table, select
from datacheck.inputs.tables.recognising import snapshot_of_object
from datacheck.inputs.tables.snapshot import Snapshot, TableFile
from datacheck.lazy import cached_property
from datacheck.records import record
from datacheck.storage import Location, locate
from datacheck.storage.local import Entry
from datacheck.storage.partitions import Partition, is_partition, partition_of, up_through_partitions

if TYPE_CHECKING:
    from datacheck.inputs.partition_filter import PartitionFilter
    from datacheck.rules.keys import RepeatedKey

T = TypeVar("T")

_FILES_NAMED = 20  # for one kind of finding


@record
class DataFile:
    location: Location
    name: str  # below DATA, or below the common parent of several
    size: int
    version: tuple[int | None, ...]  # as it was listed
    partition: Partition
    root: int  # which DATA it belongs to
    format: Format | None = None  # None for Parquet
    repeats: tuple[RepeatedKey, ...] = ()  # the keys that it breaks, once they have been searched

    @property
    def is_of_table(self) -> bool:
        return isinstance(self.format, TableFile)

    @property
    def partition_values(self) -> Partition:
        """Those that its folders spell, or that its table records."""
        return self.format.partition if isinstance(self.format, TableFile) else self.partition


@record
class Dataset:
    parent: Location
    roots: tuple[Root, ...]
    parts: tuple[DataFile, ...]  # by name
    formats: Formats
    partitions: PartitionFilter | None = None

    @cached_property
    def given(self) -> frozenset[str]:
        """Each DATA, by its path below the parent."""
        return frozenset(root.given.below(self.parent) for root in self.roots)

    def data_of(self, part: DataFile) -> str:
        """The DATA that it belongs to, by its path below the parent."""
        return self._data_names[part.root]

    @cached_property
    def _data_names(self) -> list[str]:
        return [root.given.below(self.parent) for root in self.roots]

    def partition_of(self, part: DataFile) -> str:
        """The path of its innermost partition. A DATA without partitions is one itself."""
        if part.is_of_table:
            values = (f"{key}={'null' if text is None else text}" for key, text in part.partition_values)
            return posixpath.join(self.data_of(part), *values)
        folders = part.name.split("/")[:-1]
        depth = max((at + 1 for at, folder in enumerate(folders) if is_partition(folder)), default=0)
        return "/".join(folders[:depth]) or self.data_of(part)

    def unscanned(self) -> Iterator[Finding]:
        """A finding for whatever may be data and is not among the parts."""
        scanned = {part.location for part in self.parts} if any(root.others for root in self.roots) else ()
        skipped: set[str] = set()
        unfinished: dict[Location, list[str]] = {}  # by the folder of the job
        for root in self.roots:
            for path, role in _within(self.partitions, root, root.others).items():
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
        if all(root.is_as_listed() for root in self.roots):
            return
        now: dict[str, Entry] = {}
        for given in dict.fromkeys(root.given for root in self.roots if not root.table):
            for root, selected in select(given, self.formats):
                parts = _within(self.partitions, root, selected)
                now |= {(root.folder / path).below(self.parent): each.entry for path, each in parts.items()}
        listed = {part.name: Entry(part.size, part.version) for part in self.parts if not part.is_of_table}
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
        folders = {part.name[: part.name.rfind("/") + 1] for part in self.parts}
        filled = {folder[:end] for folder in folders for end, sign in enumerate(folder) if sign == "/"}
        names = (root.given.below(self.parent) for root in self.roots if root.is_folder)
        return [name for name in names if name and name not in filled]


def discover(
    data: Any,
    filesystem: Any = None,
    formats: Formats | None = None,
    *,
    partitions: str | None = None,
    require_success: bool = False,
) -> Dataset:
    """`data` is a path, a URL or a table object, or a list of them."""
    data, formats = data if isinstance(data, list | tuple) else [data], formats or Formats()
    if not data:
        raise UsageError("No data was given.")
    wanted = None
    if partitions is not None:
        from datacheck.inputs.partition_filter import PartitionFilter

        wanted = PartitionFilter(partitions)
    selections = list(_selections(data, filesystem, formats, require_success))
    roots = tuple(root for root, _ in selections)
    if formats.table_version is not None and not any(root.table for root in roots):
        raise UsageError(f"--table-version is for a Delta or Iceberg table, and {roots[0].given} is neither.")
    parent = _common_parent([root.base for root in roots])
    parts: dict[str, DataFile] = {}
    for index, (root, selected) in enumerate(selections):
        for path, (entry, format, location) in _within(wanted, root, selected).items():
            file, partition = root.folder / path, () if root.table else _partition_at(root, path)
            name = file.below(parent)
            parts.setdefault(name, DataFile(location or file, name, *entry, partition, index, format))
    dataset = Dataset(parent, roots, tuple(parts[name] for name in sorted(parts)), formats, wanted)
    if wanted:
        _refuse_unfit(wanted, dataset, require_success)
    if require_success:
        _require_markers(dataset)
    return dataset


def _selections(
    data: Sequence[Any], filesystem: Any, formats: Formats, may_come: bool
) -> Iterator[Selection]:
    """With `may_come`, DATA that is not there is worth another try."""
    given = [
        snapshot_of_object(each, formats.table_version, filesystem)
        or locate(each, filesystem, on_filesystem=True)
        for each in data
    ]
    if len(given) > 1:
        given = [each for each in given if isinstance(each, Snapshot) or not lies_beside_data(each)] or given
    for each in given:
        if not (selected := [of_table(each)] if isinstance(each, Snapshot) else select(each, formats)):
            assert isinstance(each, Location)
            raise _not_yet(str(nothing_selected(each))) if may_come else nothing_selected(each)
        yield from selected


def _partition_at(root: Root, path: str) -> Partition:
    if "=" not in root.folder.name and "=" not in path:
        return ()
    *_, above_partitions = up_through_partitions(root.folder)
    return partition_of((root.folder / path).below(above_partitions))


def _within(wanted: PartitionFilter | None, root: Root, by_path: Mapping[str, T]) -> Mapping[str, T]:
    """Those of a root's files that lie in the wanted partitions."""
    if wanted is None:
        return by_path
    partitions = {
        path: file.partition
        if isinstance(file := getattr(each, "format", None), TableFile)
        else _partition_at(root, path)
        for path, each in by_path.items()
    }
    kept = wanted.kept(partitions.values())
    return {path: each for path, each in by_path.items() if partitions[path] in kept}


def _refuse_unfit(wanted: PartitionFilter, dataset: Dataset, may_come: bool) -> None:
    if not dataset.parts:
        problem = f"No partition of {dataset.parent} has {wanted.condition}."
        raise _not_yet(problem) if may_come else UsageError(problem)
    found = {key for part in dataset.parts for key, _ in part.partition_values}
    for key in set(wanted.keys) - found:
        others = f"It has {', '.join(sorted(found))}." if found else "It has none."
        raise UsageError(f"--partitions names {key!r}, which is no partition of {dataset.parent}. {others}")


def _require_markers(dataset: Dataset) -> None:
    """A job marks the folder that it wrote: all of DATA, or one partition. A table needs no marker."""
    is_marked = cache(lambda folder: (folder / SUCCESS).is_file())
    folders: dict[int, set[Location]] = defaultdict(set)
    for part in dataset.parts:
        folders[part.root].add(part.location.parent)
    for index, root in enumerate(dataset.roots):
        if root.table or any(map(is_marked, up_through_partitions(root.folder))):
            continue
        for start in sorted(folders[index] or [root.folder], key=str):
            folder = start
            while folder != root.folder and not is_marked(folder):
                folder = folder.parent
            if folder == root.folder:
                raise _not_yet(f"{start} has no {SUCCESS}.")


def _not_yet(problem: str) -> RetryableError:
    return RetryableError(f"{problem} The input may not be ready yet.")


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
