"""`infer` drafts the rules within a row, suggests gates and keys, and reads every format."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest

import datacheck
from tests.core.helpers import command, write


def sessions(rows):
    rng = np.random.default_rng(0)
    drawn = [(rng.permutation(200)[:12] + 1).tolist() for _ in range(rows)]
    lengths = rng.integers(2, 8, rows).tolist()
    return {
        "event": list(range(1000, 1000 + rows)),
        "history": [ids[:count] + [0] * (8 - count) for ids, count in zip(drawn, lengths, strict=True)],
        "target": [ids[-1] for ids in drawn],
        "times": [sorted(rng.random(count).tolist()) for count in lengths],
        "mask": [[1] * count + [0] * (8 - count) for count in lengths],
        "positions": [list(range(count)) for count in lengths],
        "hashes": rng.integers(2**60, size=(rows, 3)).tolist(),
        "constant": [[float(row)] * 3 for row in range(rows)],
        "label": [None if row % 50 == 0 else row % 2 for row in range(rows)],
    }


def drafted(schema):
    columns = schema.to_dict()["columns"]
    keys = "sorted", "unique_elements", "disjoint_from"
    return {(name, key): own[key] for name, own in columns.items() for key in keys if key in own}


def test_only_what_chance_cannot_explain_is_drafted(here):
    write("data/a.parquet", sessions(2000), row_group_size=700)
    schema = datacheck.infer_schema("data")
    expected = {("history", "unique_elements"): True, ("history", "disjoint_from"): "target"}
    assert drafted(schema) == expected | {("times", "sorted"): "ascending"}
    assert datacheck.validate("data", schema).ok

    write("data/b.parquet", sessions(1) | {"times": [[0.2, 0.1]], "label": [1]})
    assert drafted(datacheck.infer_schema("data")) == expected


def test_little_data_gets_no_such_rules():
    few = pa.table(sessions(4))
    assert drafted(datacheck.infer_schema(few)) == {}
    assert "consider" not in datacheck.infer_schema(few).to_yaml()


def test_suggestions_pass_once_they_are_uncommented(here):
    write("data/a.parquet", sessions(200))
    draft = datacheck.infer_schema("data").to_yaml()
    (here / "s.yaml").write_text(re.sub(r"(?m)^( *)# (\w+: [\[{])", r"\1\2", draft))
    keys = datacheck.Schema("s.yaml").to_dict()
    assert (keys["rows"], keys["unique"], keys["disjoint"]) == ({"min": 100}, ["event"], ["event"])
    assert (keys["columns"]["label"]["nulls"], keys["columns"]["label"]["distinct"]) == (
        {"max": "4%"},
        {"min": 2},
    )
    assert datacheck.validate("data", "s.yaml").ok


@pytest.mark.parametrize("name", ["a.jsonl", "a.npy", "a.bin"])
def test_other_formats(name, here):
    ids, dtype = np.array([[1, 7], [3, 2], [4, 4]], np.uint16), "uint16" if name == "a.bin" else None
    (here / "a.jsonl").write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in ids.tolist()))
    np.save("a.npy", ids)
    ids.tofile("a.bin")
    schema = datacheck.infer_schema(name, dtype=dtype)
    assert schema.to_dict()["columns"]["input_ids"]["vocabulary"] == {"size": 8}
    assert f"from {6 if dtype else 3} rows" in schema.to_yaml()
    assert datacheck.validate(name, schema, dtype=dtype).ok
    if dtype:
        assert command("infer", name, "--dtype", dtype).stdout == schema.to_yaml()


def test_a_column_that_some_files_lack_is_optional_and_keeps_its_rules(here):
    train = sessions(2000)
    write("data/a.parquet", train)
    write("data/b.parquet", {name: train[name] for name in ("history", "mask")})
    schema = datacheck.infer_schema("data")
    columns = schema.to_dict()["columns"]
    assert {name for name in columns if not columns[name].get("optional")} == {"history", "mask"}
    assert {("history", "disjoint_from"), ("times", "sorted")} < drafted(schema).keys()
    assert '# nulls: {max: "4%"}' in schema.to_yaml() and "# unique:" not in schema.to_yaml()
    assert datacheck.validate("data", schema).ok


def test_a_column_that_is_a_struct_elsewhere_is_left_out(here):
    write("data/a.parquet", {"x": [1], "y": [2]})
    write("data/b.parquet", {"x": [{"a": 1}], "y": [2]})
    schema = datacheck.infer_schema("data")
    assert list(schema.to_dict()["columns"]) == ["y", "x.a"]
    assert datacheck.validate("data", schema).ok


def test_what_chance_may_explain_is_only_suggested():
    rng = np.random.default_rng(0)
    ids = np.array([rng.choice(2000, 5, replace=False) for _ in range(2000)])
    genres = [sorted(rng.choice(["Action", "Comedy", "Drama"], 2, replace=False)) for _ in ids]
    table = pa.table({"target": ids[:, 0], "negatives": ids[:, 1:].tolist(), "genres": genres})
    schema = datacheck.infer_schema(table)
    assert drafted(schema) == {("genres", "sorted"): "ascending", ("genres", "unique_elements"): True}
    assert "    # disjoint_from: target  # it holds, but may by chance" in schema.to_yaml()
