"""A small data set of click histories, with the faults that end training jobs planted in it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.errors import UsageError
from datacheck.storage import locate

USERS, ITEMS, LONGEST = 20_000, 50_000, 50
ROWS_A_DAY = 20_000

SCHEMA = f"""\
# Written by `datacheck demo`.
version: 1
vocabularies:
  items: {{size: {ITEMS}}}
columns:
  user:    {{vocabulary: {{size: {USERS}}}}}
  history: {{vocabulary: items, length: {{min: 1, max: {LONGEST}}}}}
  dwell:   {{same_length_as: history, min: 0}}
  target:  {{vocabulary: items}}
  price:   {{}}  # any finite number
max_bad: 0.1%
"""


def write_demo(folder: str) -> tuple[str, str, str]:
    """Returns the paths of the data, the schema and the output to be."""
    root = locate(folder)
    schema = root / "schema.yaml"
    if root.files() and not (schema.is_file() and schema.read(1 << 20).startswith(SCHEMA[:30].encode())):
        raise UsageError(f"{root} holds other files. Name an empty folder for the demo.")
    schema.write(SCHEMA.encode())
    for day in 1, 2, 3:
        content = pa.BufferOutputStream()
        pq.write_table(_day(day), content)
        (root / f"clicks/day={day}/part_0.parquet").write(content.getvalue().to_pybytes())
    return str(Path(folder, "clicks")), str(Path(folder, "schema.yaml")), str(Path(folder, "out"))


def _day(day: int) -> pa.Table:
    random = np.random.default_rng(day)

    def ids(size: int, count: int) -> np.ndarray:
        return (size ** random.random(count)).astype(np.int64) - 1  # frequent ids first, as after Categorify

    lengths = np.minimum(random.geometric(1 / 12, ROWS_A_DAY), LONGEST)
    lengths[random.integers(ROWS_A_DAY, size=day % 2)] = 0
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    history, price = ids(ITEMS, offsets[-1]), np.log(random.gamma(2, 20, ROWS_A_DAY)).astype(np.float32)
    history[random.integers(len(history), size=4)] = ITEMS
    if day == 2:
        price[random.integers(ROWS_A_DAY, size=5)] = -np.inf
    return pa.table(
        {
            "user": ids(USERS, ROWS_A_DAY),
            "history": pa.ListArray.from_arrays(offsets, history),
            "dwell": pa.ListArray.from_arrays(
                offsets, random.exponential(30, offsets[-1]).astype(np.float32)
            ),
            "target": ids(ITEMS, ROWS_A_DAY),
            "price": price,
        }
    )
