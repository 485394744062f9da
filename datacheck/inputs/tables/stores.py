"""One set of S3 keys for both a table's library, which reads its log, and pyarrow, which reads its files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyarrow import fs

from datacheck.storage import Location, locate
from datacheck.storage.urls import PatientS3

# For each of pyarrow's options, its name in deltalake and in pyiceberg.
_NAMES = {
    "access_key": ("aws_access_key_id", "s3.access-key-id"),
    "secret_key": ("aws_secret_access_key", "s3.secret-access-key"),
    "session_token": ("aws_session_token", "s3.session-token"),
    "region": ("aws_region", "s3.region"),
    "endpoint_override": ("aws_endpoint_url", "s3.endpoint"),
}
DELTA, ICEBERG = 0, 1


def library_options(table: Location, library: int) -> dict[str, str]:
    """On other stores, both find their credentials in the environment."""
    if not isinstance(table.filesystem, fs.S3FileSystem):
        return {}
    ours = dict(fs.S3FileSystem.__reduce__(table.filesystem)[1][0])
    if (endpoint := ours.get("endpoint_override")) and "://" not in endpoint:
        ours["endpoint_override"] = f"{ours.get('scheme') or 'https'}://{endpoint}"
    options = {names[library]: ours[name] for name, names in _NAMES.items() if ours.get(name)}
    if library == DELTA and options.get("aws_endpoint_url", "").startswith("http://"):
        options["aws_allow_http"] = "true"
    return options


def folder_of(uri: str, options: Mapping[str, Any], library: int, filesystem: Any) -> Location:
    """Of a table object, whose own options serve unless the caller gave a file system."""
    # deltalake also takes its names in capitals, without `aws_`, and `endpoint` for `endpoint_url`.
    theirs = {_plain_name(name): value for name, value in options.items()}
    ours = {
        name: theirs[key] for name, names in _NAMES.items() if (key := _plain_name(names[library])) in theirs
    }
    if filesystem is not None or not ours or not uri.startswith(("s3://", "s3a://")):
        return locate(uri, filesystem)
    if "://" in ours.get("endpoint_override", ""):
        ours["scheme"], _, ours["endpoint_override"] = ours["endpoint_override"].rstrip("/").partition("://")
    with_defaults = fs.S3FileSystem(**ours).__reduce__()[1][0]
    return locate(uri, PatientS3(with_defaults))


def _plain_name(option: str) -> str:
    return option.lower().removeprefix("aws_").removesuffix("_url")
