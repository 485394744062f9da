import json
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import fs

import datacheck
from tests.core.helpers import write
from tests.report.runs import IDS, ODD_TEXT, run

pytestmark = pytest.mark.usefixtures("here")

ADDED = ["_file", "_row", "_violations"]


def two_parts(first, second, name="x"):
    parts = {"a.parquet": {"id": [10], name: first}, "b.parquet": {"id": [11], name: second}}
    return run(parts).quarantine().collect()


@pytest.mark.parametrize(
    ("first", "second", "united"),
    [
        (pa.array([1], pa.int8()), [2**40], [1, 2**40]),
        ([-1], pa.array([2**64 - 1], pa.uint64()), [-1, 2**64 - 1]),
        ([1], [0.5], [1.0, 0.5]),
        ([1], ["a"], ["1", "a"]),
        ([None], [[1]], [None, [1]]),
        (pa.array([[1]], pa.list_(pa.int8(), 1)), [[2, 3]], [[1], [2, 3]]),
        ([{"a": 1}], [{"b": 2}], [{"a": 1, "b": None}, {"a": None, "b": 2}]),
        ([[1]], pa.array([[2, 3]], pa.list_view(pa.int64())), [[1], [2, 3]]),
        (["a"], pa.array([Decimal(10**50)], pa.decimal256(60)), ["a", str(10**50)]),
        (["a"], pa.array([b"\xff"]).view(pa.string()), ["a", r"\xff"]),
    ],
)
def test_types_that_differ_are_united(first, second, united):
    assert two_parts(first, second)["x"].to_list() == united


def test_types_with_nothing_in_common_get_a_column_each():
    rows = two_parts([1], [[2]])
    assert rows.columns == ["id", "x (Int64)", "x (List(Int64))", *ADDED]
    assert [row[:3] for row in rows.rows()] == [(10, 1, None), (11, None, [2])]


@pytest.mark.parametrize("name", ["*", "^i.*$", "", "id.x", "_file", ODD_TEXT])
def test_odd_column_names(name):
    rows = two_parts([1], [0.5], name)
    assert rows.columns == ["id", "_file_" if name == "_file" else name, *ADDED]
    assert [row[:3] for row in rows.rows()] == [(10, 1.0, "a.parquet"), (11, 0.5, "b.parquet")]


def test_one_name_twice():
    rows = run({"a.parquet": pa.table([[10], [1], [2]], ["id", "x", "x"])}).quarantine()
    assert rows.select("x_", "x").collect().rows() == [(2, 1)]


def test_queries_give_what_they_would_on_the_whole_frame():
    parts = {
        "day=1/a[0].parquet": {"id": [10, 1, 12], "s": [{"t": 1}] * 3, "s.t": [5, 6, 7]},
        "day=1/b.parquet": {"id": [1]},
        "day=2/a.parquet": {"id": [13, 14], "late": ["a", "b"]},
    }
    rows = run(parts).quarantine()
    whole = rows.collect()
    assert whole.select("id", "day", "_row").rows() == [(10, 1, 0), (12, 1, 2), (13, 2, 0), (14, 2, 1)]
    for query in (
        lambda frame: frame.select("late"),
        lambda frame: frame.select("s.t", "id"),
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.head(3),
        lambda frame: frame.head(3).filter(pl.col("id") > 10),
        lambda frame: frame.filter(pl.col("id") > 10).head(2).select("_file"),
        lambda frame: frame.tail(1),
    ):
        assert query(rows).collect().equals(query(whole))


def test_the_order_is_that_of_the_inputs():
    names = ["a.parquet", "a=1/x.parquet"]  # in quarantine the second is a-1/, which sorts first
    assert run({name: {"id": [10]} for name in names}).quarantine().collect()["_file"].to_list() == names


def test_thousands_of_files_of_alternating_types():
    document = run({"0.parquet": {"id": [10]}, "1.parquet": {"id": [10.5]}}).to_dict()
    for at in range(2, 2000):
        shutil.copy(f"out/quarantine/{at % 2}.parquet", f"out/quarantine/{at}.parquet")
    document["files"] = [{"path": f"{at}.parquet", "rows": 1, "bad": 1} for at in range(2000)]
    Path("out/report.json").write_text(json.dumps(document))
    assert datacheck.Report.load("out").quarantine().collect()["id"].to_list() == [10, 10.5] * 1000


def test_a_file_whose_rows_were_all_repaired_is_there():
    columns = {"id": IDS["id"] | {"repair": {"out_of_vocabulary": 0}}}
    rows = run({"a.parquet": {"id": [1, 10]}}, columns, clean="clean").quarantine()
    assert rows.select("id", "_repaired").collect().rows() == [(10, True)]


def test_no_bad_rows():
    rows = run({"a.parquet": {"id": [1]}}).quarantine().collect()
    assert (rows.columns, len(rows)) == (ADDED, 0)


def test_a_frame_with_its_output_on_another_file_system(here):
    store, out = fs.SubTreeFileSystem(str(here), fs.LocalFileSystem()), "store://bucket/out"
    datacheck.validate(pa.table({"id": [1, 10]}), {"columns": IDS}, out=out, filesystem=store)
    rows = datacheck.Report.load(out, filesystem=store).quarantine()
    assert rows.select("id", "_row").collect().rows() == [(10, 1)]


def test_a_report_never_gives_the_rows_of_a_later_run():
    first = run({"a.parquet": {"id": [10]}})
    loaded, lazy = datacheck.Report.load("out"), first.quarantine()
    second = run({"a.parquet": {"id": [11]}})
    for report in first, loaded:
        with pytest.raises(datacheck.UsageError, match="out now holds another run"):
            report.quarantine()
    with pytest.raises((datacheck.UsageError, pl.exceptions.ComputeError), match="now holds another run"):
        lazy.collect()
    assert second.quarantine().collect()["id"].to_list() == [11]


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("text")])
def test_lost_rows_are_an_error_and_not_an_empty_frame(damage):
    report = run({"a.parquet": {"id": [10]}})
    damage(Path("out/quarantine/a.parquet"))
    with pytest.raises(datacheck.UsageError, match=r"quarantine/a\.parquet"):
        report.quarantine()


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {"a": x}])
def test_signed_and_unsigned_integers_unite_without_rounding(wrap, here):
    for name, number in ("a", np.int64(-(2**63) + 1)), ("b", np.uint64(2**64 - 1)):
        write(f"data/{name}.parquet", {"x": [-1], "key": [wrap(number)]})
    rows = datacheck.validate("data", {"columns": {"x": {"min": 0}}}, out="out").quarantine().collect()
    assert rows["key"].to_list() == [wrap(-(2**63) + 1), wrap(2**64 - 1)]
