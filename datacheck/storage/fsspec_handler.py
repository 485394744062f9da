"""An fsspec file system as one of pyarrow's, without mistaking an outage for a missing file.

pyarrow's own handler goes through `isfile`, `isdir` and `find`, which swallow errors: a folder that could not
be listed would look empty, and its files would never be scanned. It also expands wildcards in names.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import fs

# Each implementation has its own names for what changes when a file does.
_VERSIONS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "updated", "created"


class FsspecHandler(fs.FSSpecHandler):  # type: ignore[misc]
    def __init__(self, filesystem: Any, prefix: str = "", query: str = "") -> None:
        super().__init__(filesystem)
        self._prefix, self._query = prefix, query

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FsspecHandler) and vars(self) == vars(other)

    def _name(self, path: str) -> str:
        return self._prefix + path + self._query

    def _info(self, path: str) -> dict[str, Any]:
        self.fs.invalidate_cache()
        try:
            info: dict[str, Any] = self.fs.info(self._name(path))
        except FileNotFoundError as error:
            # HTTP says "not found" of every failure, with the real one as the cause.
            if self._prefix and (cause := error.__cause__) and getattr(cause, "status", None) != 404:
                raise cause from None
            raise
        return info

    def size_and_version(self, path: str) -> tuple[int | None, object]:
        if (info := self._info(path))["type"] == "directory":
            raise FileNotFoundError(path)
        return info["size"], _version_of(info)

    def read_range(self, path: str, length: int, offset: int) -> bytes:
        """Unlike an open file, this is safe from several threads and reads nothing ahead."""
        content: bytes = self.fs.cat_file(self._name(path), start=offset, end=offset + length)
        return content

    def read_whole(self, path: str) -> bytes:
        content: bytes = self.fs.cat_file(self._name(path))
        return content

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        infos = []
        for path in paths:
            try:
                infos.append(_file_info(path, self._info(path)))
            except (FileNotFoundError, NotADirectoryError):
                infos.append(fs.FileInfo(path, fs.FileType.NotFound))
        return infos

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        self.fs.invalidate_cache()
        return list(self._list(selector.base_dir, selector.recursive))

    def _list(self, folder: str, recursive: bool) -> Iterator[fs.FileInfo]:
        try:
            entries = self.fs.ls(self._name(folder), detail=True)
        except FileNotFoundError:
            return
        for entry in entries:
            path = entry["name"].removeprefix(self._prefix).rstrip("/")
            if path.strip("/") != folder.strip("/"):
                yield _file_info(path, entry)
                if recursive and entry["type"] == "directory":
                    yield from self._list(path, recursive)

    def create_dir(self, path: str, recursive: bool) -> None:
        with suppress(FileExistsError):
            self.fs.makedirs(path, exist_ok=True)

    def delete_file(self, path: str) -> None:
        self.fs.rm_file(path)

    def delete_dir(self, path: str) -> None:
        entries = [*self._list(path, recursive=True)][::-1]  # a folder's contents come before it
        for entry in [*entries, fs.FileInfo(path, fs.FileType.Directory)]:
            if entry.is_file:
                self.fs.rm_file(entry.path)
            else:
                with suppress(OSError):  # most stores drop a folder with its last file
                    self.fs.rmdir(entry.path)

    def move(self, source: str, target: str) -> None:
        if not any(mark in source for mark in "*?["):
            self.fs.mv(source, target)
            return
        self.copy_file(source, target)
        self.fs.rm_file(source)

    def copy_file(self, source: str, target: str) -> None:
        try:
            self.fs.cp_file(source, target)
        except NotImplementedError:
            with self.fs.open(source, "rb") as reader, self.fs.open(target, "wb") as writer:
                while block := reader.read(8 << 20):
                    writer.write(block)

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(self.fs.open(self._name(path), "rb"), mode="r")

    open_input_stream = open_input_file


def _version_of(info: dict[str, Any]) -> object:
    return next((info[key] for key in _VERSIONS if info.get(key)), None)


def _file_info(path: str, info: dict[str, Any]) -> fs.FileInfo:
    if info["type"] == "directory":
        return fs.FileInfo(path, fs.FileType.Directory)
    # pyarrow has no field for a version, and we only ever compare these times for equality.
    version = zlib.crc32(repr(_version_of(info)).encode())
    return fs.FileInfo(path, fs.FileType.File, size=info.get("size") or 0, mtime_ns=version)
