"""What the `datasets` library holds and writes."""

import pytest

import datacheck
from tests.support import need_module

need_module("datasets")

from datasets import Dataset, DatasetDict, load_from_disk  # noqa: E402

SCHEMA = {"columns": {"input_ids": {"vocabulary": {"size": 9}}}}
ROWS = Dataset.from_dict({"input_ids": [[1, 2], [9], [3]] * 1_000})


def counts(data, schema=SCHEMA, **options):
    report = datacheck.validate(data, schema, **options)
    assert report.findings == []
    return report.to_dict()["rows"]["total"], report.to_dict()["rows"]["bad"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (ROWS.with_format("numpy"), (3_000, 1_000)),
        (ROWS.filter(lambda row: row["input_ids"] != [9]), (2_000, 0)),
        (ROWS.select([4, 0]), (2, 1)),
        (ROWS.to_iterable_dataset().take(5), (5, 2)),
    ],
)
def test_a_data_set_is_checked_as_it_stands(data, expected):
    assert counts(data) == expected


def test_splits_are_data_in_memory_and_on_disk(tmp_path):
    splits = DatasetDict({"train": ROWS.select([0, 2]), "test": ROWS.select([1, 2, 4])})
    splits.save_to_disk(tmp_path / "saved", num_shards={"train": 2, "test": 1})
    load_from_disk(tmp_path / "saved").map(lambda row: {"input_ids": [99]})  # which leaves its cache there
    for data in splits, tmp_path / "saved":
        assert counts(data, out=tmp_path / "out") == (5, 2)
        assert counts(data, {"disjoint": "input_ids"}) == (5, 1)
        assert datacheck.validate(data, datacheck.infer_schema(data)).ok


def test_json_lines_as_datasets_writes_them(tmp_path):
    ROWS.to_json(tmp_path / "train.json")
    assert counts(tmp_path) == (3_000, 1_000)


def test_an_empty_split_fails_in_memory_and_on_disk(tmp_path):
    splits = DatasetDict({"train": ROWS.select([0]), "test": ROWS.select([])})
    splits.save_to_disk(tmp_path / "saved")
    for data in splits, tmp_path / "saved":
        report = datacheck.validate(data, SCHEMA)
        assert [(each.code, each.file) for each in report.findings] == [("empty_dataset", "test")]
