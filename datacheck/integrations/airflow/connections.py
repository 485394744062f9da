"""From an Airflow connection to a file system."""

from __future__ import annotations

from typing import Any

from airflow.sdk import Connection
from airflow.sdk.io import get_fs

from datacheck.credentials import without_secrets
from datacheck.errors import UsageError
from datacheck.integrations.airflow.exceptions import AirflowNotFoundException
from datacheck.storage.trouble import storage_errors
from datacheck.storage.urls import URL, PatientS3


def filesystem_of(conn_id: str, paths: list[Any]) -> Any:
    """For the first URL among the paths. An AWS connection serves S3 wherever its URLs stand."""
    try:
        connection = Connection.get(conn_id)
    except AirflowNotFoundException:
        raise UsageError(f"Airflow has no connection {conn_id!r}.") from None
    urls = (URL.match(path) for path in paths if isinstance(path, str))
    schemes = [url[1] for url in urls if url and url[1] != "file"]
    with storage_errors("use the connection", repr(conn_id)):
        try:
            if connection.conn_type == "aws" or {"s3", "s3a"} & set(schemes[:1]):
                return _s3(conn_id)
            return get_fs(schemes[0], conn_id) if schemes else None
        except (ImportError, ValueError) as error:
            cause = without_secrets(str(error))
    raise UsageError(f"The connection {conn_id!r} needs the Airflow provider of its store: {cause}")


def _s3(conn_id: str) -> PatientS3:
    """pyarrow's own, which unlike Airflow's can be sent to a cluster and needs no s3fs."""
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook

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
