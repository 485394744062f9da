"""Each type of frame, made from an Arrow table. Polars is imported late, as a GPU machine may lack it."""

import pyarrow as pa
import pytest


def _polars(table):
    return pytest.importorskip("polars").DataFrame(table)


FRAMES = {
    "table": pa.table,
    "record batch": lambda table: pa.table(table).combine_chunks().to_batches()[0],
    "pandas": lambda table: pa.table(table).to_pandas(),
    "polars": _polars,
    "lazy polars": lambda table: _polars(table).lazy(),
}
each_frame = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)


def as_table(frame):
    return pa.table(frame.collect() if hasattr(frame, "collect") else frame)
