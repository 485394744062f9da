"""A path together with its file system."""

from __future__ import annotations

import os
import posixpath
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from datacheck.errors import DatacheckError, UsageError
from datacheck.storage.trouble import storage_errors, without_credentials

Pathlike = str | os.PathLike[str]

_URL = re.compile(r"[a-zA-Z][\w+.-]+://")
_PYARROW_SCHEMES = {"s3", "gs", "gcs", "hdfs", "viewfs", "abfs", "abfss", "file"}
_LOCAL = fs.LocalFileSystem()


@dataclass(frozen=True)
class Location:
    """Printing one never shows a credential. Every method raises only errors of ours."""

    path: str
    scheme: str = ""  # such as "s3://"; empty on the local disk
    filesystem: fs.FileSystem = field(default_factory=lambda: _LOCAL, compare=False, repr=False)

    def __str__(self) -> str:
        return self.scheme + self.path

    def __truediv__(self, relative: str) -> Location:
        return replace(self, path=posixpath.normpath(posixpath.join(self.path, relative)))

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return replace(self, path=posixpath.dirname(self.path) or self.path)

    def below(self, folder: Location) -> str:
        """The path from a folder that holds it."""
        return self.path[len(folder.path) :].lstrip("/")

    def holds(self, other: Location) -> bool:
        """Whether `other` is this, or lies in it."""
        return self.scheme == other.scheme and f"{other.path}/".startswith(f"{self.path.rstrip('/')}/")

    def resolved(self) -> Location:
        return replace(self, path=os.path.realpath(self.path)) if self.is_local else self

    def refer_to(self, text: str) -> Location:
        """A path or URL written in a file of this folder."""
        if _URL.match(text):
            return locate(text, self.filesystem if self.scheme and text.startswith(self.scheme) else None)
        return locate(text) if text.startswith(("/", "~")) else self / text

    def info(self) -> fs.FileInfo:
        with storage_errors("look up", self):
            return self.filesystem.get_file_info(self.path)

    def is_file(self) -> bool:
        return bool(self.info().type == fs.FileType.File)

    def is_folder(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def children(self) -> list[Location]:
        with storage_errors("list", self):
            entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / entry.base_name for entry in entries]

    def files(self, enter: Callable[[str], bool] = lambda folder: True) -> dict[str, int]:
        """The size of each file below, by relative path, in the folders whose names `enter` accepts."""
        with storage_errors("list", self):
            if self.is_local:
                return dict(_walk(self.path, "", enter, frozenset())) if Path(self.path).is_dir() else {}
            selector = fs.FileSelector(self.path, recursive=True, allow_not_found=True)
            entries = self.filesystem.get_file_info(selector)
        start = len(self.path.strip("/")) + 1
        found = {entry.path.lstrip("/")[start:]: entry.size for entry in entries if entry.is_file}
        return {name: size for name, size in found.items() if all(map(enter, name.split("/")[:-1]))}

    def read(self, limit: int) -> bytes:
        with storage_errors("read", self), self.filesystem.open_input_file(self.path) as file:
            if file.size() > limit:
                raise UsageError(f"{self} has {file.size():,} bytes, which is past the limit of {limit:,}.")
            return bytes(file.read())

    def write(self, content: bytes) -> None:
        with self.writing() as file, storage_errors("write", self):
            file.write(content)

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """A stream whose content appears here whole or not at all, also if two write it at once."""
        with self._through_draft() as draft:
            with storage_errors("write", self):
                file = self.filesystem.open_output_stream(draft.path, compression=None)
            try:
                yield file
            except BaseException:
                with suppress(OSError):
                    file.close()
                raise
            with storage_errors("write", self):
                file.close()

    def copy_to(self, target: Location) -> None:
        """An independent copy, made by reflink or on the server where that exists."""
        with target._through_draft() as draft, storage_errors(f"copy {self} to", target):
            if self.is_local and target.is_local and _copy_in_kernel(self.path, draft.path):
                return
            if self.filesystem.equals(target.filesystem):
                self.filesystem.copy_file(self.path, draft.path)
                return
            with (
                self.filesystem.open_input_stream(self.path, compression=None) as source,
                target.filesystem.open_output_stream(draft.path, compression=None) as sink,
            ):
                sink.upload(source, buffer_size=8 << 20)

    @contextmanager
    def _through_draft(self) -> Iterator[Location]:
        draft = self.parent / f".{uuid.uuid4().hex}.draft"
        self.parent.make_folder()
        try:
            yield draft
            draft.move_to(self)
        except BaseException:
            with suppress(DatacheckError):
                draft.delete()
            raise

    def move_to(self, target: Location) -> None:
        target.parent.make_folder()
        with storage_errors(f"move {self} to", target):
            self.filesystem.move(self.path, target.path)

    def make_folder(self) -> None:
        if self.filesystem.type_name not in ("s3", "gcs"):  # these have no folders, and would store a marker
            with storage_errors("create", self):
                self.filesystem.create_dir(self.path)

    def delete(self) -> None:
        with storage_errors("delete", self), suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        if self.is_folder():
            with storage_errors("delete", self), suppress(FileNotFoundError):
                self.filesystem.delete_dir(self.path)


def locate(where: Pathlike | Location, filesystem: Any = None, *, on_filesystem: bool = False) -> Location:
    """A local path or a URL. A given file system serves URLs, and with `on_filesystem` plain paths too."""
    if isinstance(where, Location):
        return where
    if not isinstance(where, str | os.PathLike):
        raise UsageError(f"Expected a path or a URL, not {type(where).__name__}.")
    text = os.fspath(where)
    url = _URL.match(text)
    if filesystem is not None and (url or on_filesystem) and not text.startswith("file://"):
        if not isinstance(filesystem, fs.FileSystem):
            filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
        scheme = url[0] if url else re.sub(r".*\W", "", filesystem.type_name) + "://"
        path = without_credentials(text).removeprefix(scheme) if url else text
    elif url:
        scheme = url[0]
        filesystem, path = _from_url(text)
    else:
        return Location(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
    if isinstance(filesystem, fs.LocalFileSystem):
        return locate(path)
    return Location(posixpath.normpath(path), scheme, filesystem)


def _from_url(url: str) -> tuple[fs.FileSystem, str]:
    try:
        if urlsplit(url).scheme in _PYARROW_SCHEMES:
            filesystem, path = fs.FileSystem.from_uri(url)
            return filesystem, path
        import fsspec

        filesystem, path = fsspec.url_to_fs(url)
        return fs.PyFileSystem(fs.FSSpecHandler(filesystem)), path
    except (ImportError, ValueError) as error:
        raise UsageError(without_credentials(f"Cannot open {url} - {error}")) from None
    except OSError:
        with storage_errors("open", without_credentials(url)):
            raise


def _walk(
    folder: str, prefix: str, enter: Callable[[str], bool], above: frozenset[str]
) -> Iterator[tuple[str, int]]:
    """Unlike pyarrow's listing, this keeps broken links: a part that is gone must not go unnoticed."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield prefix + entry.name, entry.stat().st_size if entry.is_file() else 0
            elif enter(entry.name):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", enter, above | {real})


def _copy_in_kernel(source: str, target: str) -> bool:
    """`copy_file_range` reflinks, or copies on an NFS server, where it can. False if it does not apply."""
    with Path(source).open("rb") as reader, Path(target).open("wb") as writer:
        try:
            while os.copy_file_range(reader.fileno(), writer.fileno(), 1 << 30):
                pass
        except (AttributeError, OSError):
            return False
    return True
