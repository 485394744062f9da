"""An output folder that changes from one whole run to the next, with no renaming of folders.

Files are staged out of readers' sight. Publishing takes the marker away, sets each earlier file aside as its
successor moves in, and puts the marker back last. A manifest names what we wrote, so nothing else is ever
deleted, and it lets the next run undo a publication that was cut short.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from datacheck.errors import UsageError
from datacheck.inputs.roles import PRIVATE
from datacheck.output.locks import lock_folder
from datacheck.output.manifest import Manifest, read_manifest, spell_out_manifest, write_manifest
from datacheck.storage import Location
from datacheck.storage.local import Entry

Each = Callable[[Callable[[Any], object], Iterable[Any]], None]  # maps a function, perhaps on threads

# Polars and DuckDB read hidden folders too, so what waits there must not look like Parquet.
_WAITING = ".waiting"


class OutputFolder:
    """Entering it takes its lock. `tidy` must come next, and again before leaving."""

    def __init__(self, location: Location, marker: str, publication: str, *, holds_data: bool) -> None:
        """`publication` is a name that no other run has. `holds_data` is for a folder that trainers read."""
        self.location, self._marker, self._holds_data = location, marker, holds_data
        self._private = location / PRIVATE
        self._previous = self._private / "previous"
        self._staging_name = f"staging/{publication}"
        self.staging = self._private / self._staging_name
        self._created = False

    def __enter__(self) -> OutputFolder:
        if self.location.is_file():
            raise UsageError(f"{self.location} is a file, and a folder is needed.")
        self._created = not self.location.is_folder()
        self.location.make_folder()
        self._lock = lock_folder(self.location, self._private / "claims")
        try:
            self._manifest = read_manifest(self._private)
            self._refuse_foreign_files()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._prune()
        finally:
            self._lock.release()

    def staged(self, name: str) -> Location:
        """Where the file of this name waits to be published."""
        return self.staging / (name + _WAITING)

    def origin_of(self, name: str) -> str | None:
        """What the published file of this name was made from."""
        return self._manifest.files.get(name)

    def published(self) -> dict[str, Entry]:
        """Our files that are in place, apart from the marker."""
        ours = self._manifest.files.keys() - {self._marker}
        return {name: entry for name, entry in self._visible_files().items() if name in ours}

    def withdraw(self) -> None:
        """Leave the files, but no longer as a whole output."""
        (self.location / self._marker).delete()
        self.location.sync()

    def sync_staged(self, each: Each) -> None:
        files = [self.staging / name for name in self.staging.files()] if self.location.is_local else []
        each(Location.sync, [*files, *self._folders_above(files)])

    def begin(self, incoming: Mapping[str, str]) -> None:
        """Start to publish these files. Each is staged and synced, is left to `place`, or stays."""
        self._lock.confirm()
        self._refuse_foreign_files()
        manifest = self._manifest
        manifest.incoming, manifest.staging = {**incoming, self._marker: ""}, self._staging_name
        write_manifest(self._private, manifest)
        self._set_aside(self._marker, {self._marker} if (self.location / self._marker).is_file() else set())
        self.location.sync()

    def place(self, each: Each, unstaged: Mapping[str, Callable[[Location], None]]) -> None:
        """Put all but the marker in place. `unstaged` has what writes a file there whole, in one step."""
        incoming, present = self._manifest.incoming or {}, set(self._visible_files())
        waiting = {name.removesuffix(_WAITING): self.staging / name for name in self.staging.files()}
        staged = sorted({*waiting, *unstaged} & incoming.keys() - {self._marker})
        outgoing = sorted(self._manifest.files.keys() - incoming.keys())

        def replace(name: str) -> None:
            self._set_aside(name, present)
            write = unstaged[name] if name in unstaged else waiting[name].move_to
            write(self.location / name)

        each(lambda name: self._set_aside(name, present), outgoing)
        each(replace, staged)
        each(Location.sync, self._folders_above(self.location / name for name in (*staged, *outgoing)))

    def finish(self) -> None:
        """Put the marker in place, unless it is there."""
        self._lock.confirm()
        if marker := self._waiting_marker():
            marker.move_to(self.location / self._marker)
            self.location.sync()

    def publication(self) -> tuple[str, bool]:
        """The name of the publication under way, if any, and whether its marker is in place."""
        self._lock.confirm()
        self._manifest = read_manifest(self._private)
        is_under_way = self._manifest.incoming is not None
        return (self._manifest.staging, self._waiting_marker() is None) if is_under_way else ("", False)

    def tidy(self) -> None:
        """Conclude a publication whose marker is in place, undo any other, and drop what was staged."""
        _, is_marked = self.publication()
        if (incoming := self._manifest.incoming) is not None:
            if not is_marked:
                self._undo(incoming)
            self._manifest = Manifest(files=incoming if is_marked else self._manifest.files)
            write_manifest(self._private, self._manifest)
        self._previous.delete_folder()
        (self._private / "staging").delete_folder()
        if self._holds_data:
            spell_out_manifest(self._private)

    def _waiting_marker(self) -> Location | None:
        # Version 0.1 staged its files under their own names.
        places = (self._private / self._manifest.staging / (self._marker + end) for end in (_WAITING, ""))
        return next((place for place in places if place.is_file()), None)

    def _set_aside(self, name: str, present: set[str]) -> None:
        self._lock.confirm()
        if name in present:
            (self.location / name).move_to(self._previous / (name + _WAITING))

    def _undo(self, incoming: Mapping[str, str]) -> None:
        for name in incoming.keys() - self._manifest.files.keys():
            (self.location / name).delete()
        earlier = {name.removesuffix(_WAITING): self._previous / name for name in self._previous.files()}
        marker = earlier.pop(self._marker, None)
        for name, file in earlier.items():
            file.move_to(self.location / name)
        for folder in self._folders_above(self.location / name for name in {*earlier, *incoming}):
            folder.sync()
        if marker:
            marker.move_to(self.location / self._marker)
            self.location.sync()

    def _folders_above(self, files: Iterable[Location]) -> set[Location]:
        """Those whose names lead to the files: from this folder, or from its parent if it is new."""
        folders = {self.location, *([self.location.parent] if self._created else [])}
        for folder in {file.parent for file in files} if self.location.is_local else ():
            while folder not in folders:
                folders.add(folder)
                folder = folder.parent
        return folders

    def _prune(self) -> None:
        """Remove the folders that are left empty, and this one if a run that wrote nothing created it."""
        if self.location.is_local:
            for folder, _, _ in os.walk(self.location.path, topdown=False):
                if folder != self.location.path or self._created:
                    with suppress(OSError):
                        Path(folder).rmdir()

    def _visible_files(self) -> dict[str, Entry]:
        return self.location.listing(enter=lambda name: name == ".merlin" or not name.startswith("."))

    def _refuse_foreign_files(self) -> None:
        ours = self._manifest.files.keys() | (self._manifest.incoming or {}).keys()
        visible, real = self._visible_files(), self.location.resolved()
        # What a desktop or git leaves behind is hidden, and is neither in the way nor touched.
        foreign = [
            name for name in visible if name not in ours and not posixpath.basename(name).startswith(".")
        ]
        # Through a link to a folder, a name of ours could be anyone's file.
        foreign += [
            name for name in set(map(posixpath.dirname, visible)) if (real / name).resolved() != real / name
        ]
        if foreign:
            raise UsageError(
                f"{self.location} holds files that datacheck did not write, such as {min(foreign)}. "
                "Nothing was changed. Use an empty folder, or move them away."
            )
