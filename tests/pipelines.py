"""A small faulty data set on any file system, and what two runs over it must have in common."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.storage import locate

ITEMS = 1_000
SCHEMA = {
    "version": 1,
    "columns": {"id": {"vocabulary": {"size": ITEMS}}, "history": {"vocabulary": {"size": ITEMS}}},
}


def clicks(rows=200, bad=0, seed=0):
    random = np.random.default_rng(seed)
    ids = random.integers(ITEMS, size=rows)
    ids[random.choice(rows, bad, replace=False)] = ITEMS
    history = pa.ListArray.from_arrays(np.arange(0, 3 * rows + 1, 3), random.integers(ITEMS, size=3 * rows))
    return pa.table({"id": ids, "undeclared": random.random(rows), "history": history})


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


def write_clicks(folder, files=6, rows=200, bad=2, filesystem=None):
    """Every other file has bad rows."""
    for number in range(files):
        content = parquet(clicks(rows, bad * (number % 2), number), row_group_size=rows // 2)
        (locate(folder, filesystem) / f"day={number % 3}/part_{number:04}.parquet").write(content)
    return folder


def verdict(report):
    return {key: value for key, value in report.to_dict().items() if key != "run"}


def published(folder, filesystem=None):
    """The rows of each Parquet file that a reader would see, and the names of the other files."""
    root = locate(folder, filesystem)
    return {
        name: name.endswith(".parquet")
        and pq.read_table(pa.BufferReader((root / name).read(1 << 30))).to_pydict()
        for name in root.files(enter=lambda name: not name.startswith("."))
    }
