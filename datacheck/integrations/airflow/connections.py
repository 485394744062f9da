"""From Airflow's connections to file systems."""

from __future__ import annotations

from functools import cache
from itertools import chain
from typing import Any

from airflow.sdk import Connection
from airflow.sdk.io import get_fs

from datacheck.credentials import without_secrets
from datacheck.errors import UsageError
from datacheck.integrations.airflow.arguments import ARGUMENTS, Trait
from datacheck.integrations.airflow.exceptions import AirflowNotFoundException
from datacheck.integrations.airflow.paths import as_text, conn_id_of
from datacheck.storage import locate
from datacheck.storage.trouble import storage_errors
from datacheck.storage.urls import URL, PatientS3

_HUB = "hf://"  # names a model, which is fetched by its own client


def located(given: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """A task's arguments with each path on its file system, and the file system for any other URL."""
    paths = {name: value for name, value in given.items() if Trait.LOCATED in ARGUMENTS[name]}
    lists = {name: value if isinstance(value, list) else [value] for name, value in paths.items()}
    for name, listed in lists.items():
        if any(isinstance(path, str) and not path for path in listed):
            raise UsageError(f"A path is empty, in `{name}`. Did its template render as intended?")
    on_stores = {name: listed for name, listed in lists.items() if not _is_on_the_hub(name, paths[name])}
    stores = Stores([*chain(*on_stores.values())], given.get("conn_id"), given.get("filesystem"))
    placed = {}
    for name, listed in on_stores.items():
        places = [stores.place(path, is_data=name == "data") for path in listed]
        placed[name] = places if isinstance(paths[name], list) else places[0]
    return given | placed, stores.filesystem


def _is_on_the_hub(name: str, path: Any) -> bool:
    return name in ("model", "tokenizer") and isinstance(path, str) and path.startswith(_HUB)


class Stores:
    """The file systems of one task. A path with a connection of its own keeps to it."""

    def __init__(self, paths: list[Any], conn_id: str | None, filesystem: Any) -> None:
        self._open = cache(_filesystem_of)
        self._is_given = filesystem is not None
        if conn_id and not self._is_given:
            schemes = (_scheme_of(path) for path in paths if not conn_id_of(path))
            filesystem = self._open(conn_id, next(filter(None, schemes), None))
        self.filesystem = filesystem

    def place(self, path: Any, *, is_data: bool = False) -> Any:
        if not isinstance(text := as_text(path), str):
            return path
        if conn_id := conn_id_of(path):
            return locate(text, self._open(conn_id, _scheme_of(path)))
        # Unlike a given file system, a connection leaves plain paths on the local disk.
        return locate(text, self.filesystem, on_filesystem=is_data and self._is_given)


def _scheme_of(path: Any) -> str | None:
    url = URL.match(text) if isinstance(text := as_text(path), str) else None
    return url[1] if url and url[1] != "file" else None


def _filesystem_of(conn_id: str, scheme: str | None) -> Any:
    """An AWS connection serves S3 whatever the scheme, as its URLs may also stand inside a schema."""
    try:
        connection = Connection.get(conn_id)
    except AirflowNotFoundException:
        raise UsageError(f"Airflow has no connection {conn_id!r}.") from None
    with storage_errors("use the connection", repr(conn_id)):
        try:
            if connection.conn_type == "aws" or scheme in ("s3", "s3a"):
                return _s3(conn_id)
            return get_fs(scheme, conn_id) if scheme else None
        except (ImportError, ValueError) as error:
            cause = without_secrets(str(error))
    raise UsageError(f"The connection {conn_id!r} needs the Airflow provider of its store: {cause}")


def _s3(conn_id: str) -> PatientS3:
    """pyarrow's own, which unlike Airflow's can be sent to a cluster and needs no s3fs."""
    try:
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook
    except ImportError:
        raise UsageError(
            f"The connection {conn_id!r} needs Airflow's Amazon provider. "
            "Run: pip install apache-airflow-providers-amazon"
        ) from None

    hook = S3Hook(conn_id)
    settings = hook.conn_config
    options = {"region": hook.region_name, "endpoint_override": settings.get_service_endpoint_url("s3")}
    if isinstance(settings.verify, str):
        options["tls_ca_file_path"] = settings.verify
    # Otherwise the machine's own role applies, whose keys pyarrow renews as they expire.
    if settings.aws_access_key_id or settings.profile_name or settings.role_arn:
        keys = hook.get_credentials()
        options |= {"access_key": keys.access_key, "secret_key": keys.secret_key, "session_token": keys.token}
    return PatientS3(options)
