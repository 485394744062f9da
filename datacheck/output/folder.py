"""An output folder that changes from one whole run to the next, with no renaming of folders.

Files are staged out of readers' sight. Publishing takes the marker away, sets each earlier file aside as its
successor moves in, and puts the marker back last. A manifest names what we wrote, so nothing else is ever
deleted, and it lets the next run undo a publication that was cut short.
"""

from __future__ import annotations

import json
import os
import posixpath
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from datacheck import limits
from datacheck.errors import DatacheckError, UsageError
from datacheck.output.locks import lock_folder
from datacheck.storage import Location

PRIVATE = ".datacheck"


@dataclass
class _Manifest:
    version: int = 1
    files: dict[str, str] = field(default_factory=dict)  # name: what it was made from, where that is known
    incoming: dict[str, str] | None = None  # the same for a publication under way
    staging: str = ""  # where that publication's files wait


class OutputFolder:
    def __init__(self, location: Location, marker: str) -> None:
        self.location, self._marker = location, marker
        self._private = location / PRIVATE
        self._previous = self._private / "previous"
        self._staging_name = f"staging/{uuid.uuid4().hex}"
        self.staging = self._private / self._staging_name
        self._created = False

    def __enter__(self) -> OutputFolder:
        if self.location.is_file():
            raise UsageError(f"{self.location} is a file, and a folder is needed.")
        self._created = not self.location.is_folder()
        self.location.make_folder()
        self._lock = lock_folder(self.location, self._private / "claims")
        try:
            self._manifest = self._read_manifest()
            self._refuse_foreign_files()
            self._tidy()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            # What cannot be tidied now is tidied by the next run.
            with suppress(DatacheckError):
                self._lock.confirm()
                self._manifest = self._read_manifest()
                self._tidy()
                self._prune()
        finally:
            self._lock.release()

    def origin_of(self, name: str) -> str | None:
        """What the published file of this name was made from."""
        return self._manifest.files.get(name)

    def withdraw(self) -> None:
        """Leave the files, but no longer as a whole output."""
        (self.location / self._marker).delete()

    def begin(self, incoming: Mapping[str, str]) -> None:
        """Start to publish these files. Each is staged, or is in place already and stays."""
        self._lock.confirm()
        self._refuse_foreign_files()
        manifest = self._manifest
        manifest.incoming, manifest.staging = {**incoming, self._marker: ""}, self._staging_name
        self._write_manifest()
        self._set_aside(self._marker, {self._marker} if (self.location / self._marker).is_file() else set())

    def place(self, each: Callable[[Callable[[str], None], list[str]], object]) -> None:
        """Move all but the marker into place. `each` maps a function over names, perhaps on threads."""
        incoming, present = self._manifest.incoming or {}, set(self._visible_files())
        staged = self.staging.files().keys() & incoming.keys() - {self._marker}

        def replace(name: str) -> None:
            self._set_aside(name, present)
            (self.staging / name).move_to(self.location / name)

        each(
            lambda name: self._set_aside(name, present), sorted(self._manifest.files.keys() - incoming.keys())
        )
        each(replace, sorted(staged))

    def finish(self) -> None:
        self._lock.confirm()
        (self.staging / self._marker).move_to(self.location / self._marker)

    def _set_aside(self, name: str, present: set[str]) -> None:
        self._lock.confirm()
        if name in present:
            (self.location / name).move_to(self._previous / name)

    def _tidy(self) -> None:
        """Conclude a publication whose marker is in place, undo any other, and drop what was staged."""
        manifest = self._manifest
        if manifest.incoming is not None:
            if (self._private / manifest.staging / self._marker).is_file():
                self._undo(manifest.incoming)
            else:
                manifest.files = manifest.incoming
            self._manifest = _Manifest(files=manifest.files)
            self._write_manifest()
        self._previous.delete_folder()
        (self._private / "staging").delete_folder()

    def _undo(self, incoming: Mapping[str, str]) -> None:
        for name in incoming.keys() - self._manifest.files.keys():
            (self.location / name).delete()
        for name in sorted(self._previous.files(), key=lambda name: name == self._marker):
            (self._previous / name).move_to(self.location / name)

    def _prune(self) -> None:
        """Remove the folders that are left empty, and this one if a run that wrote nothing created it."""
        if self.location.is_local:
            for folder, _, _ in os.walk(self.location.path, topdown=False):
                if folder != self.location.path or self._created:
                    with suppress(OSError):
                        Path(folder).rmdir()

    def _visible_files(self) -> list[str]:
        return list(self.location.files(enter=lambda name: name == ".merlin" or not name.startswith(".")))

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

    def _read_manifest(self) -> _Manifest:
        file = self._private / "manifest.json"
        with suppress(ValueError, TypeError):
            keys = json.loads(file.read(limits.SIDE_FILE_BYTES)) if file.is_file() else {}
            if (manifest := _Manifest(**keys)).version == _Manifest.version:
                return manifest
        raise UsageError(f"{file} is damaged, or from a later datacheck. Use another folder.")

    def _write_manifest(self) -> None:
        (self._private / "manifest.json").write(json.dumps(asdict(self._manifest)).encode())
