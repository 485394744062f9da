"""From a URL, or a caller's file system object, to a pyarrow file system and a path on it."""

from __future__ import annotations

import pickle
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

from pyarrow import fs

from datacheck.credentials import without_credentials, without_secrets
from datacheck.errors import UsageError
from datacheck.lazy import cached_property
from datacheck.storage.fsspec_handler import FsspecHandler
from datacheck.storage.trouble import storage_errors

if TYPE_CHECKING:
    from datacheck.storage.s3 import S3Client

_S3_ATTEMPTS = 5
_S3_TIMEOUTS = {"connect_timeout": 10, "request_timeout": 20}  # the second is of silence, not for a transfer

URL = re.compile(r"([a-zA-Z][\w+.-]+)://")
NEARLY_A_URL = re.compile(r"\s*(\w+::)*[a-zA-Z][\w+.-]+:/+")

# The usual name of each scheme that pyarrow knows, and of each of its file systems.
_NATIVE = {
    **dict.fromkeys(("s3", "s3a"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gs"),
    **dict.fromkeys(("abfs", "abfss"), "abfs"),
    **dict.fromkeys(("hdfs", "viewfs"), "hdfs"),
}
_S3_KEYS = re.compile(r"([^/:]*):([^@]*(?:@[^/?]*)?)@")
_PARTS = re.compile(r"([^/?]*)(.*?)(\?[\w.-]+=.*)?", re.DOTALL)  # a ? without a key is a wildcard


class Place(NamedTuple):
    path: str
    scheme: str  # what is printed before the path
    filesystem: fs.FileSystem


class PatientS3(fs.S3FileSystem):  # type: ignore[misc]
    """pyarrow's S3 with settings for long runs, which it also keeps on its way to another machine."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        settings = {
            **_S3_TIMEOUTS,
            "retry_strategy": fs.AwsStandardS3RetryStrategy(max_attempts=_S3_ATTEMPTS),
            "allow_delayed_open": True,  # a small file is then one request
            "background_writes": False,  # these queue without bound when the store is slower than we are
        }
        super().__init__(**options | settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return PatientS3, (self._options,)

    @cached_property
    def client(self) -> S3Client | None:
        from datacheck.storage.s3 import S3Client
        from datacheck.storage.s3_signing import keys_for

        options = self._options | _S3_TIMEOUTS | {"region": self.region}
        keys = keys_for(options)
        return S3Client(options, keys, _S3_ATTEMPTS) if keys else None


def s3_client(filesystem: fs.FileSystem, path: str) -> S3Client | None:
    """None for a caller's own file system, and for a directory bucket, which has its own way to sign."""
    if not isinstance(filesystem, PatientS3) or path.partition("/")[0].endswith("--x-s3"):
        return None
    with storage_errors("find the keys for", path):
        return filesystem.client


def open_url(url: str) -> Place:
    """The path is taken as written, as by `aws s3`: spaces and percent signs stand for themselves."""
    scheme, authority, path, query = _split(url)
    with storage_errors("open", without_credentials(url)):
        try:
            if scheme not in _NATIVE:
                return _open_with_fsspec(url)
            known_as = "s3" if scheme == "s3a" else scheme
            filesystem, root = fs.FileSystem.from_uri(f"{known_as}://{authority}/{query}")
        except (ImportError, ValueError) as error:
            problem = without_secrets(str(error))
        else:
            if isinstance(filesystem, fs.S3FileSystem):
                filesystem = PatientS3(filesystem.__reduce__()[1][0])  # the options that pyarrow read
            return _place(url, root.rstrip("/") + path, filesystem)
    raise UsageError(f"Cannot open {without_credentials(url)}: {problem}")


def _open_with_fsspec(url: str) -> Place:
    from tarfile import TarError
    from zipfile import BadZipFile

    try:
        import fsspec
    except ImportError:
        raise ImportError("its scheme needs fsspec. Run: pip install fsspec") from None
    try:
        filesystem, _ = fsspec.url_to_fs(url)
    except (BadZipFile, TarError) as error:
        raise ValueError(error) from None
    return on_filesystem(url.partition("::")[0], filesystem)  # as in zip://data::s3://lake/a.zip


def serves(filesystem: Any, url: str) -> bool:
    """A file system serves the URLs of its own kind. One that wraps another may be of any kind."""
    given, scheme = _unwrapped(filesystem), _split(url)[0]
    if isinstance(given, fs.SubTreeFileSystem | fs.PyFileSystem) or hasattr(given, "fs"):
        return True
    return _NATIVE.get(scheme, scheme) in _kinds(given)


def on_filesystem(where: str, filesystem: Any) -> Place:
    """A URL or a plain path on a pyarrow or fsspec file system."""
    given, is_url = _unwrapped(filesystem), URL.match(where)
    url = where if is_url else f"{_kinds(given)[0]}://"
    if isinstance(given, fs.FileSystem):
        return _place(url, _native_path(url) if is_url else where, given)
    path = given._strip_protocol(where)
    if not URL.match(path):
        return _place(url, path, fs.PyFileSystem(FsspecHandler(given)))
    # To HTTP a path is a whole URL. The parts that may be secret stay with the file system.
    scheme, authority, path, query = _split(path)
    handler = FsspecHandler(given, f"{scheme}://{authority}", query)
    return _place(url, path or "/", fs.PyFileSystem(handler))


def _native_path(url: str) -> str:
    scheme, authority, path, _ = _split(url)
    if _NATIVE.get(scheme) == "hdfs":
        return path
    if _NATIVE.get(scheme) == "abfs":
        return authority.partition("@")[0] + path  # container@account
    return authority.rpartition("@")[2] + path


def _place(url: str, path: str, filesystem: fs.FileSystem) -> Place:
    scheme, authority, rest, _ = _split(url)
    host = authority.rpartition("@")[2] if path.startswith("/") and path.strip("/") == rest.strip("/") else ""
    return Place(path, f"{_NATIVE.get(scheme, scheme)}://{host}", filesystem)


def _split(url: str) -> tuple[str, str, str, str]:
    """Scheme, authority, path and query."""
    scheme, _, rest = url.partition("://")
    scheme, keys = scheme.lower(), ""
    if _NATIVE.get(scheme) == "s3" and (found := _S3_KEYS.match(rest)):  # a secret key may hold / and @
        keys, rest = f"{found[1]}:{quote(unquote(found[2]), safe='')}@", rest[found.end() :]
    parts = _PARTS.fullmatch(rest)
    assert parts is not None
    return scheme, keys + parts[1], parts[2], parts[3] or ""


def _unwrapped(filesystem: Any) -> Any:
    if isinstance(filesystem, fs.PyFileSystem) and type(filesystem.handler) is fs.FSSpecHandler:
        return filesystem.handler.fs
    if not isinstance(filesystem, fs.FileSystem) and not hasattr(filesystem, "_strip_protocol"):
        raise UsageError(f"`filesystem` is one of pyarrow's or fsspec's, not {type(filesystem).__name__}.")
    return filesystem


def _kinds(given: Any) -> list[str]:
    names = re.sub(r".*\W", "", given.type_name) if isinstance(given, fs.FileSystem) else given.protocol
    return [_NATIVE.get(name, name) for name in ([names] if isinstance(names, str) else names)]


def is_local_disk(filesystem: Any) -> bool:
    return "local" in _kinds(_unwrapped(filesystem))


def is_object_store(filesystem: fs.FileSystem) -> bool:
    """It has no folders, and a file appears there only once it is whole."""
    if isinstance(filesystem, fs.SubTreeFileSystem):
        return is_object_store(filesystem.base_fs)
    return _kinds(filesystem)[0] in ("s3", "gs")


class Travelling:
    """Pickles as a file system of which each process builds only one, so that its connections are reused."""

    def __init__(self, filesystem: Any) -> None:
        self._filesystem = filesystem

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (pickle.dumps(self._filesystem),)


@lru_cache(16)
def _arrived(pickled: bytes) -> Any:
    return pickle.loads(pickled)
