"""What earlier releases stored still opens. Never regenerate a sample: add the next one beside it."""

import shutil

import pytest

import datacheck
from tests.support import ROOT


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)
def sample(request, here):
    shutil.copytree(request.param, here, dirs_exist_ok=True)


def test_the_report_and_its_rows_open(sample):
    report = datacheck.Report.load("out")
    assert "out_of_vocabulary" in str(report)
    assert "out_of_vocabulary" in report.to_html()
    assert report.quarantine().select("history", "_row", "_repaired").collect().rows() == [
        ([2, 10], 1, False),
        ([1, 2, 3, 4], 2, True),
    ]


def test_the_schema_the_folder_and_its_state_serve_a_new_run(sample):
    earlier = datacheck.Report.load("out").to_dict()
    report = datacheck.validate(
        "data", "schema.yaml", out="out", clean="clean", resume=True, profile=True
    ).to_dict()
    assert all(report[key] == earlier[key] for key in ("status", "rows", "columns", "vocabularies", "files"))
