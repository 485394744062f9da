"""A path together with its file system."""

from __future__ import annotations

import os
import posixpath
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from datacheck.credentials import without_credentials
from datacheck.errors import DatacheckError, UsageError
from datacheck.records import record
from datacheck.storage import local, urls
from datacheck.storage.fsspec_handler import FsspecHandler
from datacheck.storage.local import Entry
from datacheck.storage.remote import RemoteFile, S3File, etag_number
from datacheck.storage.source import LocalSource, Source
from datacheck.storage.trouble import closing_written, storage_errors

if TYPE_CHECKING:
    from datacheck.storage.s3 import S3Client, S3Object

Pathlike = str | os.PathLike[str]

_LOCAL = fs.LocalFileSystem()
_LARGEST_COPY_ON_SERVER = 5 * 10**9  # S3 refuses more


@record
class Location:
    """Printing one never shows a credential. Every method raises only errors of ours."""

    path: str
    scheme: str = ""  # such as "s3://"; empty on the local disk
    filesystem: fs.FileSystem = field(default_factory=lambda: _LOCAL, compare=False, repr=False)
    given: Any = field(default=None, compare=False, repr=False)  # the caller's file system, for `refer_to`

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_local:
            return Location, (self.path,)
        is_native = not isinstance(self.filesystem, fs.PyFileSystem)  # fsspec reuses its instances itself
        return Location, (
            self.path,
            self.scheme,
            urls.Travelling(self.filesystem) if is_native else self.filesystem,
        )

    def __deepcopy__(self, memo: object) -> Location:
        return self

    def __str__(self) -> str:
        return self.scheme + self.path

    def __truediv__(self, relative: str) -> Location:
        path = (
            relative if relative.startswith("/") or not self.path else f"{self.path.rstrip('/')}/{relative}"
        )
        return self._with_path(posixpath.normpath(path))

    def _with_path(self, path: str) -> Location:
        return Location(path, self.scheme, self.filesystem, self.given)  # `replace` takes twice as long

    @property
    def _s3(self) -> S3Client | None:
        return None if self.is_local else urls.s3_client(self.filesystem, self.path)

    @property
    def lists_etags(self) -> bool:
        """Whether a listing tells any two versions of a file apart. Times alone may be in whole seconds."""
        return self._s3 is not None

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return self._with_path(posixpath.dirname(self.path) or self.path)

    def below(self, folder: Location) -> str:
        """The path from a folder that holds it."""
        return self.path[len(folder.path) :].lstrip("/")

    def holds(self, other: Location) -> bool:
        """Whether `other` is this, or lies in it."""
        return self.scheme == other.scheme and f"{other.path}/".startswith(f"{self.path.rstrip('/')}/")

    def resolved(self) -> Location:
        return self._with_path(os.path.realpath(self.path)) if self.is_local else self

    def refer_to(self, text: str) -> Location:
        """A path or URL written in a file of this folder."""
        if not urls.URL.match(text):
            return locate(text, self.given) if text.startswith(("/", "~")) else self / text
        if self.scheme and text.startswith(self.scheme) and text == without_credentials(text):
            path = posixpath.normpath(text.removeprefix(self.scheme))
            if path.split("/")[0] == self.path.split("/")[0]:  # the same bucket or host, so the same keys
                return self._with_path(path)
        return locate(text, self.given)

    def info(self) -> fs.FileInfo:
        with storage_errors("look up", self):
            return self.filesystem.get_file_info(self.path)

    def is_file(self) -> bool:
        if s3 := self._s3:
            with storage_errors("look up", self):
                return s3.look_up(self.path) is not None
        return bool(self.info().type == fs.FileType.File)

    def is_reachable_file(self) -> bool:
        """As `is_file`, for one that may lie around the data, where the data's keys need not reach."""
        with suppress(UsageError):
            return self.is_file()
        return False

    def is_folder(self) -> bool:
        s3 = self._s3
        try:
            with storage_errors("look up", self):
                return s3.has_folder(self.path) if s3 else bool(self.info().type == fs.FileType.Directory)
        except UsageError:
            # Keys may cover one object and no listing, or what lies in a folder and not its bare name.
            if s3 and self.is_reachable_file():
                return False
            if not s3 and urls.is_object_store(self.filesystem) and self.children():
                return True
            raise

    def children(self) -> list[Location]:
        with storage_errors("list", self):
            entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / entry.base_name for entry in entries]

    def files(self, enter: Callable[[str], bool] = lambda folder: True) -> dict[str, int]:
        """The size of each file below, by relative path, in the folders whose names `enter` accepts."""
        return {name: entry.size for name, entry in self.listing(enter).items()}

    def entry(self) -> Entry:
        """What a listing says of this file."""
        if s3 := self._s3:
            with storage_errors("look up", self):
                return _s3_entry(found) if (found := s3.look_up(self.path)) else Entry(0, ())
        if not self.is_local:
            return _entry_of(self.info())
        with storage_errors("look up", self):
            return local.local_entry(os.stat(self.path))  # noqa: PTH116

    def listing(self, enter: Callable[[str], bool] = lambda folder: True) -> dict[str, Entry]:
        """As `files`, with what tells one version of a file from another."""
        with storage_errors("list", self):
            if self.is_local:
                return dict(local.walk(self.path, enter)) if Path(self.path).is_dir() else {}
            if s3 := self._s3:
                objects = s3.objects(f"{self.path}/")  # A name that ends in a slash only marks a folder.
                entries = [(path, _s3_entry(each)) for path, each in objects if not path.endswith("/")]
            else:
                selector = fs.FileSelector(self.path, recursive=True, allow_not_found=True)
                infos = self.filesystem.get_file_info(selector)
                entries = [(info.path, _entry_of(info)) for info in infos if info.is_file]
        start = len(self.path.strip("/"))
        found = {path.lstrip("/")[start:].lstrip("/"): entry for path, entry in entries}
        return {name: entry for name, entry in found.items() if all(map(enter, name.split("/")[:-1]))}

    def read(self, limit: int) -> bytes:
        with storage_errors("read", self):
            if isinstance(handler := getattr(self.filesystem, "handler", None), FsspecHandler):
                self._refuse_past(limit, size := handler.size_and_version(self.path)[0] or 0)
                if len(content := handler.read_whole(self.path)) < size:
                    raise OSError(f"got {len(content):,} bytes instead of {size:,}.")
                return content
            with self.filesystem.open_input_file(self.path) as file:
                self._refuse_past(limit, file.size())
                return bytes(file.read())

    def read_if_there(self, limit: int) -> bytes:
        """Empty if it is not. On S3, that and a small file are one request."""
        try:
            with open_source(self) as source:
                self._refuse_past(limit, source.size)
                return source.read(0, source.size)
        except FileNotFoundError:
            return b""

    def _refuse_past(self, limit: int, size: int) -> None:
        if size > limit:
            raise UsageError(f"{self} has {size:,} bytes, which is past the limit of {limit:,}.")

    def write(self, content: bytes, *, durable: bool = False) -> None:
        """Whole or not at all, and if `durable`, also across a power cut."""
        if urls.is_object_store(self.filesystem):
            with storage_errors("write", self), self.filesystem.open_output_stream(self.path, None) as file:
                file.write(content)
            return
        with self.writing(durable=durable) as file, storage_errors("write", self):
            file.write(content)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[pa.NativeFile]:
        """A stream whose content appears here whole or not at all, also if two write it at once."""
        with self._through_draft() as draft:
            with storage_errors("write", self):
                file = self.filesystem.open_output_stream(draft.path, compression=None)
            with closing_written(file, self):
                yield file
            if durable:
                draft.sync()
        if durable:
            self.parent.sync()

    def copy_to(self, target: Location) -> None:
        """An independent copy, made by reflink or on the server where that exists."""
        with storage_errors(f"copy {self} to", target):
            together = self.filesystem.equals(target.filesystem)
            if together and urls.is_object_store(self.filesystem):
                self._on_server(self.filesystem.copy_file, target)
                return
            with target._through_draft() as draft:
                if self.is_local and target.is_local and local.copy_in_kernel(self.path, draft.path):
                    return
                if together:
                    self.filesystem.copy_file(self.path, draft.path)
                else:
                    self._stream_to(draft)

    def is_one_request_from(self, target: Location, size: int) -> bool:
        """Whether the server can copy a file of this size there."""
        is_on_one_server = urls.is_object_store(self.filesystem) and self.filesystem.equals(target.filesystem)
        return is_on_one_server and size <= _LARGEST_COPY_ON_SERVER

    def _on_server(self, transfer: Callable[[str, str], None], target: Location) -> bool:
        """False if the file was too large for that, and was copied through this process instead."""
        try:
            transfer(self.path, target.path)
        except OSError:
            if (self.info().size or 0) <= _LARGEST_COPY_ON_SERVER:
                raise
            self._stream_to(target)
            return False
        return True

    def _stream_to(self, target: Location) -> None:
        with (
            open_source(self) as source,
            source.fetching(lambda: [(0, source.size)]) as fetched,
            target.filesystem.open_output_stream(target.path, compression=None) as sink,
        ):
            buffer = memoryview(bytearray(min(source.size, 8 << 20) or 1))
            for offset in range(0, source.size, len(buffer)):
                sink.write(bytes(buffer[: fetched.read_into(offset, buffer)]))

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
            if not urls.is_object_store(self.filesystem):
                self.filesystem.move(self.path, target.path)
            elif self._s3:  # pyarrow's move is four requests
                self._on_server(self.filesystem.copy_file, target)
                self.delete()
            elif not self._on_server(self.filesystem.move, target):
                self.delete()

    def start_sync(self) -> None:
        """Let Linux write a local file out while we go on, so that `sync` has little left to wait for."""
        if self.is_local:
            local.start_sync(self.path)

    def sync(self) -> None:
        """Make a local file's content, or a folder's names, survive a power cut. A store sees to that."""
        if self.is_local:
            with storage_errors("sync", self), suppress(FileNotFoundError):
                local.sync(self.path)

    def make_folder(self) -> None:
        if not urls.is_object_store(self.filesystem):  # it would only store a marker
            with storage_errors("create", self):
                self.filesystem.create_dir(self.path)

    def delete(self) -> None:
        with storage_errors("delete", self), suppress(FileNotFoundError):
            if s3 := self._s3:
                s3.delete(self.path)
            else:
                self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        if self.is_folder():
            with storage_errors("delete", self), suppress(FileNotFoundError):
                self.filesystem.delete_dir(self.path)


def locate(where: Pathlike | Location, filesystem: Any = None, *, on_filesystem: bool = False) -> Location:
    """A local path or a URL. A given file system serves its URLs; with `on_filesystem`, paths too."""
    if isinstance(where, Location):
        return where
    if not isinstance(where, str | os.PathLike):
        raise UsageError(f"Expected a path or a URL, not {type(where).__name__}.")
    if "\0" in (text := os.fsdecode(where)):
        raise UsageError(f"The path {without_credentials(text)!r} holds a null character.")
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://").removeprefix("localhost"))
    elif urls.URL.match(text):
        served = filesystem is not None and urls.serves(filesystem, text)
        return _at(urls.on_filesystem(text, filesystem) if served else urls.open_url(text), filesystem)
    elif start := urls.NEARLY_A_URL.match(text):  # the rest is not shown, as it may hold credentials
        raise UsageError(
            f"{start[0]!r} starts neither a path nor a URL such as s3://bucket/folder. "
            "Give a URL as text, since a pathlib.Path drops one of its slashes."
        )
    elif on_filesystem and filesystem is not None and not urls.is_local_disk(filesystem):
        return _at(urls.on_filesystem(text, filesystem), filesystem)
    return Location(os.path.abspath(os.path.expanduser(text)), given=filesystem)  # noqa: PTH100, PTH111


def _at(place: urls.Place, given: Any) -> Location:
    path = posixpath.normpath(place.path)
    return Location("/" if path == "." else path, place.scheme, place.filesystem, given)


def _entry_of(info: fs.FileInfo) -> Entry:
    return Entry(info.size, (info.mtime_ns,))


def _s3_entry(found: S3Object) -> Entry:
    return Entry(found.size, (etag_number(found.etag), found.modified))


def open_source(location: Location, listed_size: int | None = None) -> Source:
    """Raises FileNotFoundError for a file that is gone, which is a fact about the data.

    A caller that will read most of the file gives its size, and a small remote one then comes whole.
    """
    with storage_errors("open", location), suppress(FileNotFoundError):
        if location.is_local:
            return LocalSource(location)
        s3 = urls.s3_client(location.filesystem, location.path)
        return S3File(location, s3, listed_size) if s3 else RemoteFile(location, listed_size)
    raise FileNotFoundError("it is gone, or is a broken link")


def stamp_of(location: Location) -> str | None:
    try:
        with open_source(location) as source:
            return source.stamp
    except FileNotFoundError:
        return None
