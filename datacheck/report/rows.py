"""A run's quarantine files as one Polars frame, also where their types differ."""

from __future__ import annotations

from collections import defaultdict

import polars as pl
import pyarrow as pa
import pyarrow.dataset

from datacheck.output.quarantine import ADDED_COLUMNS, FILE, FOLDER, ROW, VIOLATION, VIOLATIONS
from datacheck.storage import Location
from datacheck.storage.trouble import storage_errors


def scan_quarantine(out: Location) -> pl.LazyFrame:
    frames = [
        _scan(out / FOLDER / name) for name in sorted((out / FOLDER).files()) if name.endswith(".parquet")
    ]
    if not frames:
        return pl.DataFrame(
            pa.schema({FILE: pa.string(), ROW: pa.int64(), VIOLATIONS: pa.list_(VIOLATION)}).empty_table()
        ).lazy()
    schemas = [frame.collect_schema() for frame in frames]
    types: dict[str, set[pl.DataType]] = defaultdict(set)
    for schema in schemas:
        for name, type in schema.items():
            types[name].add(type)
    apart = {name for name, found in types.items() if not _have_common_type(found)}
    renamed = [
        frame.rename({name: f"{name} ({schema[name]})" for name in apart & schema.keys()})
        for frame, schema in zip(frames, schemas, strict=True)
    ]
    rows = pl.concat(renamed, how="diagonal_relaxed")
    return rows.select(pl.exclude(ADDED_COLUMNS), *(name for name in ADDED_COLUMNS if name in types))


def _scan(file: Location) -> pl.LazyFrame:
    if file.is_local:
        return pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
    with storage_errors("read", file):
        return pl.scan_pyarrow_dataset(pyarrow.dataset.dataset(file.path, filesystem=file.filesystem))


def _have_common_type(types: set[pl.DataType]) -> bool:
    if len({type.is_nested() for type in types - {pl.Null()}}) > 1:
        return False
    try:
        pl.concat([pl.DataFrame(schema={"column": type}) for type in types], how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        return False
    return True
