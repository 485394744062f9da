"""The cut: a few rows of a row group, taken out of their pages and decoded by pyarrow.

The extension writes those rows into a small Parquet file in memory, which has the schema of the real one.
So pyarrow gives them the types and values that they would have if the whole group were decoded.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.columns.column import Indices
from datacheck.screen.base import Bytes
from datacheck.screen.chunks import walk_footer
from datacheck.screen.extension import native
from datacheck.screen.host import native_file, this_thread


def cut_rows(
    file: Bytes,
    footer: pq.FileMetaData,
    trails: dict[int, Any],
    leaves: Sequence[int],
    rows: Indices,
    most_bytes: int,
) -> pa.RecordBatch | None:
    """These ascending rows of these ascending leaves, whose `Outcome.trails` are given.

    None if the rows have to be decoded after all: they take more than `most_bytes`, or pyarrow refuses one.
    """
    walked = walk_footer(file, footer)
    content = walked and native.cut(
        [trails[leaf] for leaf in leaves],
        rows.astype(np.uint32),
        (walked.schema, walked.key_values, footer.num_columns),
        native_file(file),
        this_thread.buffers,
        most_bytes,
        portable=False,
    )
    if not content:
        return None
    reader = pq.ParquetReader()
    try:
        reader.open(pa.BufferReader(content), pre_buffer=False, arrow_extensions_enabled=True)
        batch = next(reader.iter_batches(len(rows), [0], leaves, False), None)
    except (pa.ArrowException, OSError):  # such as a fixed-size list of another size
        return None
    return batch if batch is not None and len(batch) == len(rows) else None
