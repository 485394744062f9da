"""Recognising a table's folder, whose files are not its rows: some are dead, and others have deleted rows."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from datacheck.errors import UsageError
from datacheck.storage import Location
from datacheck.storage.partitions import up_through_partitions

_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_ICEBERG_METADATA = re.compile(r"(^|/)metadata/[^/]+\.metadata\.json(\.gz)?$")


def is_table_log(folder_name: str) -> bool:
    return folder_name in _LOGS


def refuse_tables(folder: Location, paths: Iterable[str]) -> None:
    """Raise if a folder with these files holds a table, or is a partition or the data folder of one."""
    for path in paths:
        steps = path.split("/")
        for depth, step in enumerate(steps[:-1]):
            if step in _LOGS:
                raise _refusal(folder / "/".join(steps[:depth]), _LOGS[step])
        if _ICEBERG_METADATA.search(path):
            raise _refusal(folder / "/".join(steps[:-2]), "an Iceberg table")
    if found := _table_above(folder):
        raise _refusal(*found)


def _table_above(folder: Location) -> tuple[Location, str] | None:
    *_, top = up_through_partitions(folder)
    with suppress(UsageError):  # The keys for the data need not reach above it.
        for log, kind in _LOGS.items() if top != folder else ():
            if (top / log).is_folder():
                return top, kind
        if top.name == "data" and (metadata := top.parent / "metadata").is_folder():
            names = (f"metadata/{file.name}" for file in metadata.children())
            if any(map(_ICEBERG_METADATA.search, names)):
                return top.parent, "an Iceberg table"
    return None


def _refusal(table: Location, kind: str) -> UsageError:
    return UsageError(
        f"{table} is {kind}, whose log says which files and rows are live. datacheck does not read that log. "
        "Export the rows as plain Parquet, or name the files (a glob will do) to scan them as they are."
    )
