"""The files beside the parts of a clean copy, made to match it."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.adapters import merlin
from datacheck.adapters.side_files import FILE_LIST, METADATA, listed_part, read_file_list, read_metadata_json
from datacheck.findings import Finding
from datacheck.inputs import side_files
from datacheck.inputs.discovery import Dataset
from datacheck.inputs.roles import Role
from datacheck.inputs.side_files import SideFile
from datacheck.storage import Location, open_source
from datacheck.storage.partitions import up_through_partitions
from datacheck.storage.trouble import storage_errors


def companions(dataset: Dataset) -> dict[str, Location]:
    """The files to copy as they are, by their names in the copy: schemas, category files, notes."""
    found = {}
    for root in dataset.roots:
        for name, role in root.others.items():
            if role is Role.COMPANION and (root.folder / name).is_file():
                found[(root.folder / name).below(dataset.parent)] = root.folder / name
    for folder in {root.folder for root in dataset.roots}:
        for above in up_through_partitions(folder):
            for name in (name for name in merlin.FILE_NAMES if (above / name).is_reachable_file()):
                found.setdefault(_name_in_copy(dataset, above, name), above / name)
    return found


def _name_in_copy(dataset: Dataset, folder: Location, name: str) -> str:
    return (folder / name).below(dataset.parent) if dataset.parent.holds(folder) else name


def rewritten(
    dataset: Dataset,
    copies: Mapping[str, Location],
    rows: Mapping[str, int],
    clean: Location,
    findings: list[Finding],
) -> Iterator[tuple[str, bytes]]:
    """Each side file's name in the copy and its content. `copies` says where each part's copy is for now."""
    for side in side_files.side_files_of(dataset):
        name = _name_in_copy(dataset, side.location.parent, side.location.name)
        if side.location.name == FILE_LIST:
            yield name, _file_list(side, clean)
        elif side.location.name != METADATA:
            yield name, _metadata_json(side, rows)
        elif content := _metadata(side, copies, posixpath.dirname(name)):
            yield name, content
        else:
            message = f"The clean copy has no {METADATA}: its parts' Parquet annotations differ."
            findings.append(Finding.warning("stale_metadata", message, file=name))


def _file_list(side: SideFile, clean: Location) -> bytes:
    """HugeCTR takes these paths as written, so they are absolute and lead into the copy."""
    try:
        listed = [listed_part(entry, side.parts) for entry in read_file_list(side.read())[1]]
    except ValueError:  # it was reported as stale, and the run was told only to warn
        listed = []
    paths = [
        str(clean / side.parts[path].name) for path in dict.fromkeys([*filter(None, listed), *side.parts])
    ]
    return "".join(f"{line}\n" for line in [len(paths), *paths]).encode()


def _metadata_json(side: SideFile, rows: Mapping[str, int]) -> bytes:
    try:
        document = read_metadata_json(side.read())
    except (ValueError, TypeError):
        document = {"cats": [], "conts": [], "labels": []}
    stats = [{"file_name": part.location.name, "num_rows": rows[part.name]} for part in side.parts.values()]
    return json.dumps(document | {"file_stats": stats}).encode()


def _metadata(side: SideFile, copies: Mapping[str, Location], folder: str) -> bytes | None:
    merged: pq.FileMetaData | None = None
    for part in side.parts.values():
        with open_source(copies[part.name]) as source, storage_errors("read", source.location):
            footer = pq.read_metadata(source.for_pyarrow())
        footer.set_file_path(part.name.removeprefix(f"{folder}/" if folder else ""))
        if merged is None or not merged.num_rows:
            merged = footer
        elif footer.num_rows and not merged.schema.equals(footer.schema):
            return None
        elif footer.num_rows:
            merged.append_row_groups(footer)
    if merged is None:
        return None
    sink = pa.BufferOutputStream()
    merged.write_metadata_file(sink)
    return bytes(sink.getvalue())
