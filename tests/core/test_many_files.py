"""Runs over many files, and over a data set that loses some."""

from pathlib import Path

import pytest

import datacheck
from tests.core.helpers import ID_BELOW_10, write

pytestmark = pytest.mark.usefixtures("here")


def test_files_that_share_a_task_keep_their_own_results():
    for number in range(70):
        write(f"data/{number:02}.parquet", {"x": [1] + [10] * (number % 3)})
    files = datacheck.validate("data", ID_BELOW_10, threads=1).to_dict()["files"]
    assert [(file["rows"], file["bad"]) for file in files] == [(1 + at % 3, at % 3) for at in range(70)]


def test_a_run_says_what_it_removes_from_the_clean_copy():
    def findings():
        report = datacheck.validate("data", ID_BELOW_10, out="out", clean="clean").to_dict()
        return [(each["code"], each["severity"], each["file"]) for each in report["findings"]]

    for name in "ab":
        write(f"data/{name}.parquet", {"x": [1]})
    assert findings() == findings() == []
    Path("data/b.parquet").unlink()
    assert findings() == [("removed_file", "warning", "b.parquet")]
    assert not Path("clean/b.parquet").exists() and findings() == []


@pytest.mark.parametrize("count", [0, -1, 100_000])
def test_io_threads_are_within_reason(count):
    with pytest.raises(datacheck.UsageError, match="--io-threads is from 1"):
        datacheck.validate(write("a.parquet", {"x": [1]}), ID_BELOW_10, io_threads=count)
