"""The whole scan gives the same report and quarantine on either device."""

import pyarrow.parquet as pq
import pytest

import datacheck
from benchmarks.datasets import Dataset


@pytest.mark.parametrize(
    ("workload", "codec"),
    [("criteo", "uncompressed"), ("sessions", "snappy"), ("bags", "zstd"), ("hashed", "snappy")],
)
def test_the_device_changes_nothing_but_the_run(gpu, tmp_path, workload, codec):
    data = Dataset.of(workload, 0, codec=codec, dirty="one").build(tmp_path)
    results = []
    for device in "cpu", "gpu":
        out = tmp_path / device
        report = datacheck.validate(data.folder, data.schema, out=out, device=device, threads=2).to_dict()
        run = report.pop("run")
        assert run["device"] == device
        assert report["rows"]["bad"] == data.bad
        quarantine = {
            path.relative_to(out): str(pq.read_table(path).to_pylist()) for path in out.rglob("*.parquet")
        }
        results.append((report, quarantine, "candidate rows" in run["screen"]["left"]))
    assert results[0] == results[1]
    assert quarantine
