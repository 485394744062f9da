"""A row that is set aside: whole, with where it came from and why. Quarantine and `split` share this form."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import from_numpy, text_scalar, to_numpy
from datacheck.columns.column import Array, Indices

FILE, ROW, VIOLATIONS, REPAIRED = ADDED_COLUMNS = "_file", "_row", "_violations", "_repaired"


VIOLATION = pa.struct(
    {"column": pa.string(), "rule": pa.string(), "position": pa.int64(), "value": pa.string()}
)


REASONS = {FILE: pa.string(), ROW: pa.int64(), VIOLATIONS: pa.list_(VIOLATION)}


def free_name(name: str, taken: list[str]) -> str:
    """The name under which an input's column is kept: one that clashes with ours gains underscores."""
    if name in ADDED_COLUMNS:
        while name in taken:
            name += "_"
    return name


def annotate(
    rows: pa.RecordBatch, file: str | None, numbers: Indices, violations: pa.Array, repaired: Array | None
) -> pa.RecordBatch:
    names = rows.schema.names
    fields = [field.with_name(free_name(field.name, names)) for field in rows.schema]
    added = {
        FILE: pa.repeat(text_scalar(file), len(numbers)),
        ROW: from_numpy(numbers),
        VIOLATIONS: violations,
    }
    if repaired is not None:
        added[REPAIRED] = from_numpy(repaired)
    schema = pa.schema(fields + [pa.field(name, array.type) for name, array in added.items()])
    return pa.record_batch([*rows.columns, *added.values()], schema=schema)


def verdicts_in(rejected: pa.RecordBatch) -> tuple[Indices, Array]:
    """The numbers of these rows, and whether each was repaired."""
    has_repairs = REPAIRED in rejected.schema.names
    return to_numpy(rejected[ROW]), to_numpy(rejected[REPAIRED]) if has_repairs else np.zeros(
        len(rejected), bool
    )
