"""A column that is both stored in a file and named by a folder above it.

Readers of a folder give the folder's value, and readers of a file the stored one. The scan judges what is
stored, so the two must agree.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.arrays import text_scalar
from datacheck.columns.arrow import unwrap
from datacheck.columns.shape import is_text
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile
from datacheck.parquet.decoder import ParquetDecoder


def shadowed_columns(found: DataFile, file: ParquetDecoder, names: Collection[str]) -> Iterator[Finding]:
    """`names` are the columns that some rule reads."""
    for key, text in found.partition:
        if key in names and key in file.names and not _holds_only(file, file.names.index(key), text):
            message = (
                f"Its folder says {'null' if text is None else text}, but the file stores other values. "
                "Readers of the folder and of the file see different data. Write the partition anew."
            )
            yield Finding.error("wrong_type", message, column=key)


def _holds_only(file: ParquetDecoder, field: int, text: str | None) -> bool:
    groups = (group for group, rows in enumerate(file.group_rows) if rows)
    arrays = (unwrap(batch[0]) for group in groups for batch in file.batches(group, [field]))
    try:
        return all(_spells(text, value) for array in arrays for value in pc.unique(array))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # the folder's name is no value of that type
        return False


def _spells(text: str | None, value: pa.Scalar) -> bool:
    if text is None:  # Hive also puts empty strings there.
        return not value.is_valid or (is_text(value.type) and not value.as_buffer().size)
    if not value.is_valid:
        return text == "NULL"
    lacks_zone = getattr(value.type, "tz", None) and not re.search(r"(Z|[+-]\d\d:?\d\d)$", text)
    spelled = text_scalar(f"{text}Z" if lacks_zone else text).cast(value.type)  # a time without a zone is UTC
    return bool(spelled.equals(value) or str(spelled) == str(value))  # NaN equals nothing
