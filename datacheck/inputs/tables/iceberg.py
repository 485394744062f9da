"""An Iceberg table, through pyiceberg."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from datacheck.columns.row_sets import pack_rows
from datacheck.errors import UsageError
from datacheck.inputs.tables import stores
from datacheck.inputs.tables.columns import FIELD_ID, located
from datacheck.inputs.tables.snapshot import Snapshot, TableFile, TableVersion, asking_library
from datacheck.storage import Location


def at_path(given: Location, version: int | None) -> Snapshot:
    """`given` is a metadata file, or a folder whose `version-hint.text` names one."""
    with asking_library("pyiceberg", "iceberg", given):
        from pyiceberg.table import StaticTable

        table = StaticTable.from_metadata(str(given), stores.library_options(given, stores.ICEBERG))
        return _snapshot(_file_at(given, table.location()), table, version)


def of_object(table: Any, version: int | None, filesystem: Any) -> Snapshot:
    folder = stores.folder_of(_as_path(table.location()), table.io.properties, stores.ICEBERG, filesystem)
    with asking_library("pyiceberg", "iceberg", folder):
        return _snapshot(folder, table, version)


def _snapshot(folder: Location, table: Any, version: int | None) -> Snapshot:
    # pyiceberg has no public call that gives the positions in a delete file.
    from pyiceberg.io.pyarrow import _read_deletes, schema_to_pyarrow

    scan, mapping = table.scan(snapshot_id=version), table.name_mapping()
    columns, names = scan.projection(), dict(_mapped_names(mapping or ()))
    defaults = _defaults(columns, folder)

    def locate(field: pa.Field) -> tuple[int, Sequence[str]]:
        return (id := int(field.metadata[FIELD_ID])), names.get(id, ())

    schema = pa.schema(located(schema_to_pyarrow(columns), locate))
    deletes_in = lru_cache(64)(lambda file: _read_deletes(table.io, file))
    files = []
    for task in scan.plan_files():
        stored, location = task.file, _file_at(folder, task.file.file_path)
        if stored.file_format.name != "PARQUET":
            raise UsageError(f"The table {folder} keeps rows in {stored.file_format.name}, as in {location}.")
        positions = [deletes_in(each).get(stored.file_path) for each in task.delete_files]
        deleted = [np.asarray(each, np.int64) for each in positions if each is not None]
        partition, identities = _partition(table, columns, stored)
        deletions = pack_rows(np.concatenate(deleted)) if deleted else b""
        file = TableFile(schema, partition, {}, defaults | identities, deletions, needs_ids=mapping is None)
        files.append((location, stored.file_size_in_bytes, file))
    snapshot = scan.snapshot()
    return Snapshot(folder, TableVersion("iceberg", snapshot and snapshot.snapshot_id), files)


def _partition(
    table: Any, columns: Any, stored: Any
) -> tuple[tuple[tuple[str, str | None], ...], dict[str, Any]]:
    """A file's partition as text, and the columns whose values it gives."""
    texts, identities = [], {}
    top_level = {field.field_id: field for field in columns.fields}
    for at, field in enumerate(table.specs()[stored.spec_id].fields):
        if field.source_id not in columns.field_ids or str(field.transform) == "void":
            continue
        value, name = stored.partition[at], field.name
        if str(field.transform) == "identity" and field.source_id in top_level:
            name = top_level[field.source_id].name
            identities[name] = _for_arrow(value)
        source_type = columns.find_type(field.source_id)
        texts.append((name, None if value is None else field.transform.to_human_string(source_type, value)))
    return tuple(texts), identities


def _defaults(columns: Any, folder: Location) -> dict[str, Any]:
    """What a column holds in the files that were written before it was added."""
    top_level = {field.field_id for field in columns.fields}
    for id in columns.field_ids - top_level:
        if columns.find_field(id).initial_default is not None:
            raise UsageError(
                f"The table {folder} has a default for the nested field {columns.find_column_name(id)!r}, "
                "which datacheck cannot fill in."
            )
    return {
        each.name: _for_arrow(each.initial_default)
        for each in columns.fields
        if each.initial_default is not None
    }


def _for_arrow(value: Any) -> Any:
    return value.bytes if isinstance(value, UUID) else value


def _mapped_names(fields: Iterable[Any]) -> Iterator[tuple[int, Sequence[str]]]:
    for field in fields:
        yield field.field_id, field.names
        yield from _mapped_names(field.fields)


def _file_at(beside: Location, uri: str) -> Location:
    return beside.refer_to(_as_path(uri).replace("s3a://", "s3://", 1))


def _as_path(uri: str) -> str:
    """Iceberg's paths are not escaped, unlike a URI's."""
    return "/" + uri.removeprefix("file:").lstrip("/") if uri.startswith("file:/") else uri
