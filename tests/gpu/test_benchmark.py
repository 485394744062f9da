import pyarrow.parquet as pq

from benchmarks import gpu as benchmark
from benchmarks.contenders import Job, with_gpu
from benchmarks.datasets import Dataset


def test_the_benchmark_runs_and_finds_its_planted_faults(backend):
    """At a size where the times mean nothing."""
    bench = benchmark.Bench(backend, scale=1e-9, runs=1)
    assert bench.pinned_rate() > 0
    assert bench.range_check("int32", bench.bandwidth())["Ids"] == "int32"
    assert "at most 1x" in bench.skewed_lists()["Ratio"]
    assert bench.live_batch(1)["26 features of"] == "100 lists"


def test_the_gpus_contender_sets_the_bad_rows_aside(gpu, tmp_path):
    data, out = Dataset.of("bags", 0, dirty="one").build(tmp_path), tmp_path / "out"
    assert with_gpu.run(Job(data.kind, data.folder, data.schema, out=out)) == data.bad > 0
    assert sum(pq.read_metadata(path).num_rows for path in out.rglob("*.parquet")) == data.bad
