"""Each rule within a row beside its Polars expression: python -m benchmarks.within_rows [ROWS]

Both get the same table in memory, on one thread, and must find the same rows. Times are the least CPU time of
five. Polars only finds the bad rows, by the quickest of the ways to write the rule, and so does our rule
alone. All of `datacheck.validate` also plans, works in batches, explains the bad rows and makes a report.
"""

import json
import os
import sys
import tempfile
import time
from functools import partial

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import polars as pl
import pyarrow as pa

import datacheck
from datacheck.columns.shape import shapes_of
from datacheck.inputs.frames import TablePart
from datacheck.plan.contract import Contract
from datacheck.plan.plan import make_plan
from datacheck.rules.backend import CpuBackend

IDS = 1_000_000
ITEMS = 60_000
BAD_ROWS = 10


def raw_values():
    """By id."""
    return np.random.default_rng(1).choice(10**8, ITEMS, replace=False)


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
    items = rng.integers(0, ITEMS, rows)
    raw_items = raw_values()[items]
    items[bad] ^= 1
    return pa.table(
        {
            "x": pa.ListArray.from_arrays(offsets, ids),
            "target": target,
            "limit": limit,
            "item": items,
            "raw_item": raw_items,
            "name": pa.array(raw_items).cast(pa.string()),
            "negatives": pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * 8, negatives.ravel()),
            "vector": pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * 32, vectors.ravel()),
        }
    )


def cases(mapping_file):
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
    for name, raw in ("raw_item", pl.Series(raw_values())), ("name", pl.Series(raw_values()).cast(pl.String)):
        ids = pl.col(name).replace_strict(raw, np.arange(ITEMS), default=-1)
        yield (
            {"vocabulary": {"mapping": mapping_file}, "encodes": name},
            [ids != pl.col("item"), pl.lit(raw).gather(pl.col("item")) != pl.col(name)],
        )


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


def rule_alone(table, schema):
    """A call that counts the rows that the rule finds, in the batches of a scan."""
    plan = make_plan(Contract(schema._declaration), shapes_of(table.schema))
    batches = [batch.columns for batch in TablePart(table).all_batches(plan.shapes.values())]
    return lambda: sum(len(marks.rows) for each in batches for marks in CpuBackend().locate(plan.rules, each))


def main(rows=200_000):
    sound, dirty = (make_table(rows, bad_rows) for bad_rows in (0, BAD_ROWS))
    print(f"| Rule | Polars, ms | The rule alone | All of `validate` | With {BAD_ROWS} bad rows |")
    print("|---" * 5 + "|")
    with tempfile.NamedTemporaryFile("w", suffix=".json") as mapping:
        json.dump(raw_values().tolist(), mapping)
        mapping.flush()
        for declared, expressions in cases(mapping.name):
            if isinstance(declared, str):
                label, schema = declared, datacheck.Schema({"checks": {"c": declared}})
            else:
                label = "{}: {}".format(*[*declared.items()][-1])
                schema = datacheck.Schema({"columns": {"item" if "encodes" in declared else "x": declared}})
            polars, polars_on_dirty = (
                min(
                    least_seconds(partial(by_polars, pl.from_arrow(table), each), bad) for each in expressions
                )
                for table, bad in ((sound, 0), (dirty, BAD_ROWS))
            )
            speeds = (
                polars / least_seconds(rule_alone(sound, schema), 0),
                polars / least_seconds(partial(by_datacheck, sound, schema), 0),
                polars_on_dirty / least_seconds(partial(by_datacheck, dirty, schema), BAD_ROWS),
            )
            print(f"| `{label}` | {1e3 * polars:.1f} | {' | '.join(f'{each:.1f}x' for each in speeds)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
