from benchmarks import gpu as benchmark


def test_the_benchmark_runs_and_finds_its_planted_faults(backend):
    """At a size where the times mean nothing."""
    bench = benchmark.Bench(backend, scale=1e-9, runs=1)
    assert bench.pinned_rate() > 0
    assert bench.range_check("int32", bench.bandwidth())["Ids"] == "int32"
    assert "at most 1x" in bench.skewed_lists()["Ratio"]
    assert bench.live_batch(1)["26 features of"] == "100 lists"
