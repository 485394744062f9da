"""Each rule within a row beside its Polars expression: python -m benchmarks.within_rows [ROWS]

Both get the same table in memory, on one thread, and must find the same rows. Times are the least CPU time of
five. Ours is all of `datacheck.validate`, which also explains the bad rows. Polars only finds them, by the
quickest of the ways to write the rule.
"""

import os
import sys
import time
from functools import partial

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import polars as pl
import pyarrow as pa

import datacheck

IDS = 1_000_000


def make_table(rows, bad_rows):
    """Lists of 2 to 60 ascending even ids. A bad row begins and ends with 1, and breaks every rule."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 61, rows)
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    sums = np.cumsum(2 * rng.integers(1, IDS // 120, offsets[-1]))
    ids = sums - (sums[offsets[:-1]] - 2).repeat(lengths)
    target, limit = 2 * rng.integers(1, IDS // 2, rows) + 1, np.full(rows, IDS)
    negatives = 2 * rng.integers(1, IDS // 2, (rows, 8)) + 1
    vectors = rng.normal(size=(rows, 32)).astype(np.float32)
    bad = rng.choice(np.flatnonzero(lengths > 3), bad_rows, replace=False)
    ids[offsets[bad]] = ids[offsets[bad + 1] - 1] = target[bad] = negatives[bad, 0] = limit[bad] = 1
    vectors[bad] *= 100
    return pa.table(
        {
            "x": pa.ListArray.from_arrays(offsets, ids),
            "target": target,
            "limit": limit,
            "negatives": pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * 8, negatives.ravel()),
            "vector": pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * 32, vectors.ravel()),
        }
    )


def cases():
    """Our declaration, and expressions that are true for a bad row."""
    x, target, vector, element = pl.col("x"), pl.col("target"), pl.col("vector"), pl.element()
    yield {"sorted": "ascending"}, [x != x.list.sort(), x.list.eval(element.diff() < 0).list.any()]
    yield (
        {"unique_elements": True},
        [x.list.n_unique() != x.list.len(), x.list.unique().list.len() != x.list.len()],
    )
    yield {"disjoint_from": "target"}, [x.list.contains(target)]
    yield {"disjoint_from": "negatives"}, [x.list.set_intersection("negatives").list.len() > 0]
    yield "ARRAY_FIRST(x) != target", [x.list.first() == target]
    yield "ARRAY_LAST(x) != target", [x.list.last() == target]
    yield "ARRAY_GET(x, 1) != target", [x.list.get(0, null_on_oob=True) == target]
    yield "ARRAY_COUNT(x, 1) = 0", [x.list.count_matches(1) != 0]
    squares = vector * vector, vector.list.eval(element * element)
    yield "ARRAY_NORM(vector) < 50", [each.list.sum().sqrt() >= 50 for each in squares]
    yield 'ALL(x < "limit")', [x.list.max() >= pl.col("limit")]
    yield "ALL(x != 1)", [x.list.contains(1), x.list.eval(element == 1).list.any()]
    yield "ANY(x = 2)", [~x.list.contains(2), ~x.list.eval(element == 2).list.any()]


def least_seconds(count_bad_rows, expected):
    times = []
    for _ in range(5):
        started = time.process_time()
        assert count_bad_rows() == expected
        times.append(time.process_time() - started)
    return min(times)


def by_datacheck(table, schema):
    return datacheck.validate(table, schema, threads=1, device="cpu").to_dict()["rows"]["bad"]


def by_polars(frame, is_bad):
    return len(frame.select(is_bad.arg_true()))


def main(rows=200_000):
    tables = {bad_rows: make_table(rows, bad_rows) for bad_rows in (0, 10)}
    print("| Rule | Sound: ours, Polars | 10 bad rows: ours, Polars |\n|---|---|---|")
    for declared, expressions in cases():
        keys = {"checks": {"c": declared}} if isinstance(declared, str) else {"columns": {"x": declared}}
        cells = []
        for bad_rows, table in tables.items():
            frame = pl.from_arrow(table)
            ours = least_seconds(partial(by_datacheck, table, datacheck.Schema(keys)), bad_rows)
            theirs = min(least_seconds(partial(by_polars, frame, each), bad_rows) for each in expressions)
            cells.append(f"{1e3 * ours:.1f}, {1e3 * theirs:.1f} ms: {theirs / ours:.1f}x")
        print(f"| `{declared}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
