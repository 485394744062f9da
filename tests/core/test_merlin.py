"""Merlin's schemas: generated ones, then what NVTabular really wrote."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import datacheck
from tests.core.helpers import codes, counts, findings, read, snapshot, write
from tests.support import shared_data

pytestmark = pytest.mark.usefixtures("here")


def merlin_set(folder, values, domain=None, extra=None, **keys):
    feature = {"name": "x", "type": "INT", "annotation": {"extraMetadata": [extra or {}]}, **keys}
    if domain is not None:
        feature["intDomain"] = {"isCategorical": True, **domain}
    write(f"{folder}/part_0.parquet", {"x": values})
    Path(folder, "schema.json").write_text(json.dumps({"feature": [feature]}))
    return folder


def category_file(rows, start):
    Path("categories").mkdir(exist_ok=True)
    pd.DataFrame({"x": range(rows)}, index=pd.RangeIndex(start, start + rows)).to_parquet(
        "categories/unique.x.parquet"
    )


@pytest.mark.parametrize(
    ("domain", "extra", "bad", "warned"),
    [
        ({"max": "9"}, {"embedding_sizes": {"cardinality": 10.0}}, 3, False),
        ({"max": "10"}, {"embedding_sizes": {"cardinality": 10.0}}, 3, False),
        ({"max": "99"}, {"embedding_sizes": {"cardinality": 10.0}}, 3, True),
        ({"max": "9"}, {"embedding_sizes": {"cardinality": 99.0}}, 3, True),
        ({"min": "1", "max": "10"}, {}, 2, True),
        ({}, {}, 1, False),
        ({}, {"cat_path": ".//categories/unique.x.parquet"}, 3, False),
    ],
)
def test_the_smaller_table_holds(domain, extra, bad, warned):
    category_file(rows=7, start=3)
    report = datacheck.validate(merlin_set("train", [-1, 0, 9, 10, 2**40], domain, extra))
    assert (report.to_dict()["rows"]["bad"], codes(report)) == (bad, ["ambiguous_declaration"] * warned)


def test_descriptions_of_the_fit_only_warn():
    report = datacheck.validate(
        merlin_set("train", [-5.0, 2.0], floatDomain={"max": 1.0}, extra={"dtype_item_size": 32})
    )
    assert (report.status, counts(report), codes(report)) == (
        "passed",
        {("x", "out_of_range"): 1},
        ["ambiguous_declaration"],
    )


def test_the_text_form_with_a_fixed_shape():
    write("train/day=1/a.parquet", {"x": [[1, 2], [1], [1, 5]]})
    Path("train/schema.pbtxt").write_text(
        'feature { name: "x" type: INT shape { dim { size: 2 } } int_domain { max: 4 is_categorical: true } }'
    )
    assert counts(datacheck.validate("train/day=1")) == {("x", "too_short"): 1, ("x", "out_of_vocabulary"): 1}
    Path("train/schema.pbtxt").write_text("feature { nmae: 1 }")
    with pytest.raises(datacheck.SchemaError, match=r"schema\.pbtxt is not a Merlin schema"):
        datacheck.validate("train")


def test_splits_from_different_fits_are_a_mismatch():
    report = datacheck.validate(
        [merlin_set("train", [1], {"max": "9"}), merlin_set("valid", [1], {"max": "7"})]
    )
    assert (report.status, findings(report)) == ("failed", [("model_mismatch", None, "x")])


def test_an_unused_merlin_schema_is_mentioned_and_an_extended_one_is_not():
    merlin_set("train", [5, 10], {"max": "9"})
    assert codes(datacheck.validate("train", {"columns": {"x": {}}})) == ["ambiguous_declaration"]
    report = datacheck.validate("train", {"extends": "auto", "columns": {"x": {"min": 6}}})
    assert (counts(report), codes(report)) == ({("x", "out_of_vocabulary"): 1, ("x", "out_of_range"): 1}, [])


@pytest.mark.parametrize(
    ("start", "keys", "size"), [(3, {}, 10), (0, {}, 7), (0, {"start_index": 1, "num_buckets": 4}, 12)]
)
def test_the_ids_that_a_category_file_implies(start, keys, size):
    category_file(rows=7, start=start)
    write("a.parquet", {"x": [0, size - 1, size]})
    report = datacheck.validate(
        "a.parquet", {"columns": {"x": {"vocabulary": {"categorify": "categories/unique.x.parquet", **keys}}}}
    )
    assert [example["row"] for example in report.to_dict()["violations"][0]["examples"]] == [2]


CLEAN_SETS = [
    "criteo-hugectr",
    "movielens-multihot",
    "yoochoose-sequences",
    "yoochoose-padded",
    "movielens-buckets-hive",
    "criteo-v23.02",
    "movielens-v1.3.3",
]


@pytest.mark.parametrize("name", CLEAN_SETS)
def test_nvtabular_output_passes(name):
    splits = [
        split
        for split in map(shared_data(f"nvtabular/{name}").joinpath, ("train", "valid"))
        if split.exists()
    ]
    for data in *splits, splits:
        report = datacheck.validate(data)
        assert (report.status, counts(report)) == ("passed", {})
        has_wrong_width = name.startswith("yoochoose")
        assert codes(report) == ["ambiguous_declaration"] * has_wrong_width


def test_nvtabular_output_passes_on_the_gpu(gpu):
    report = datacheck.validate(shared_data("nvtabular/criteo-hugectr/train"), device="gpu").to_dict()
    assert (report["status"], report["run"]["device"], report["rows"]["total"]) == ("passed", "gpu", 1999)


def test_skipped_padding_fails():
    assert counts(datacheck.validate(shared_data("nvtabular/movielens-pad-ignored/train"))) == {
        ("genres", "too_short"): 3879
    }


def test_single_table_is_named_with_or_without_the_category_files():
    train = shared_data("nvtabular/criteo-single-table/train")
    for data in train, shutil.copytree(train, "train"):
        report = datacheck.validate(data)
        assert [counts(report)[name, "out_of_vocabulary"] for name in ("C2", "C3", "C4")] == [79, 331, 1999]
        assert "single_table" in str(report)


def test_published_sets():
    public = shared_data("public/merlin")
    assert counts(datacheck.validate(public / "models-social")) == {("item_user_id", "out_of_vocabulary"): 4}
    for name in "t4rec-sequence", "t4rec-tabular", "t4rec-music", "models-criteo", "models-sequence":
        assert datacheck.validate(public / name).status == "passed", name
    for name in "yoochoose-cudf-2021-09", "yoochoose-cudf-2021-12":
        report = datacheck.validate(public / name / "182", public / name / "schema_demo.pb")
        assert (report.status, codes(report)) == ("passed", ["ambiguous_declaration"]), name
    assert datacheck.validate(public / "t4rec-sequence", public / "t4rec-sequence/data_seq_schema.pbtxt").ok
    for file in (public / "schemas-only").iterdir():
        assert any("vocabulary" in keys for keys in datacheck.Schema(file).to_dict()["columns"].values())


@pytest.mark.parametrize(
    ("data", "schema"),
    [
        ("nvtabular/movielens-pad-ignored/train", None),
        (
            "nvtabular/movielens-buckets-hive/train",
            {"extends": "auto", "columns": {"movieId": {"max": 1400}}},
        ),
        ("nvtabular/criteo-hugectr/train", {"extends": "auto", "columns": {"C1": {"max": 80}}}),
        (
            "public/merlin/hive-cudf-2021-08/output_nvt_tmp",
            {"columns": {"day_idx-first": {}, "item_id-list*": {"max": 50000}}},
        ),
    ],
)
def test_a_clean_copy_of_real_output_passes_with_all_its_side_files(data, schema):
    data = shared_data(data)
    rows = datacheck.validate(data, schema, out="out", clean="clean", max_bad="100%").to_dict()["rows"]
    again = datacheck.validate("clean", schema)
    assert rows["bad"]
    assert (again.status, codes(again), again.to_dict()["rows"]["total"]) == (
        "passed",
        [],
        rows["total"] - rows["bad"],
    )
    assert snapshot("clean").keys() == snapshot(data).keys() | {"_SUCCESS"}
    for part in data.rglob("*.parquet"):
        assert read("clean" / part.relative_to(data)).schema.equals(read(part).schema, check_metadata=True)


def test_a_glob_over_folders_uses_the_schema_of_each():
    merlin_set("sets/train", [1], {"max": "9"})
    merlin_set("sets/valid", [10], {"max": "9"})
    assert [file["bad"] for file in datacheck.validate("sets/*/part_*.parquet").to_dict()["files"]] == [0, 1]
