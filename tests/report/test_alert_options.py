"""`metrics` and `markdown`, as options of the command and as arguments of the call."""

import json
from pathlib import Path

import pytest

import datacheck
from tests.report.runs import IDS, command, run

pytestmark = pytest.mark.usefixtures("here")


def test_the_call():
    report = run({"a.parquet": {"id": [1, 10]}}, metrics="run.prom", markdown=Path("run.md"))
    assert Path("run.md").read_text() == report.to_markdown() == datacheck.Report.load("out").to_markdown()
    assert (
        'datacheck_violation_rows{column="id",rule="out_of_vocabulary"} 1.0' in Path("run.prom").read_text()
    )
    with pytest.raises(datacheck.UsageError):
        datacheck.validate("absent", metrics="run.prom")
    assert 'datacheck_status{status="error"} 1.0' in Path("run.prom").read_text()
    with pytest.raises(datacheck.UsageError, match="lies in an output folder"):
        datacheck.validate("out-data", out="out", metrics="out/run.prom")


@pytest.mark.parametrize(
    ("more", "exit_status", "status"), [([], 1, "failed"), (["--scheduler", " "], 2, "error")]
)
def test_the_command(capsys, more, exit_status, status):
    run({"a.parquet": {"id": [1, 10]}})
    Path("schema.yaml").write_text(json.dumps({"columns": IDS}))
    options = "--schema", "schema.yaml", "--metrics", "run.prom", "--markdown", "run.md"
    assert command(capsys, "validate", "out-data", *options, *more)[0] == exit_status
    assert f'datacheck_status{{status="{status}"}} 1.0' in Path("run.prom").read_text()
    assert status.upper() in Path("run.md").read_text()
