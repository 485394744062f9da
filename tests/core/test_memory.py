"""Batches follow what rows decode to, and a run keeps to what its container allows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datacheck
from datacheck import memory
from datacheck.limits import MIB
from datacheck.memory import Memory
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.storage import locate, open_source


def lists(lengths, values=None):
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, np.arange(offsets[-1]) % 7 if values is None else values)


SKEWED = [1] * 20_000 + [20_000] * 50
UNEVEN = {
    "a repeated string": (lambda: pa.array(["a"] * 9_000 + ["b" * 4_000] * 2_000), {}),
    "shared prefixes": (
        lambda: pa.array(["b" * 4_000] * 2_000),
        {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    ),
    "repeated fixed bytes": (lambda: pa.array([b"b" * 4_000] * 2_000, pa.binary(4_000)), {}),
    "lists sorted by length": (lambda: lists(SKEWED), {}),
    "lists of lists": (lambda: lists(SKEWED, lists([1] * sum(SKEWED))), {}),
    "lists of a repeated string": (lambda: lists([4] * 500, pa.array(["b" * 4_000] * 2_000)), {}),
}


@pytest.mark.parametrize(("version", "codec"), [("1.0", "none"), ("1.0", "snappy"), ("2.0", "zstd")])
@pytest.mark.parametrize("kind", UNEVEN)
def test_no_batch_is_much_larger_than_asked(tmp_path, kind, version, codec):
    make, options = UNEVEN[kind]
    table = pa.table({"x": make()})
    pq.write_table(table, tmp_path / "x.parquet", data_page_version=version, compression=codec, **options)
    limit = Memory(12 * MIB)
    with open_source(locate(tmp_path / "x.parquet")) as source:
        batches = list(ParquetDecoder(source, memory=limit).batches(0, [0]))
    assert pa.Table.from_batches(batches)["x"].to_pylist()[-3:] == table["x"][-3:].to_pylist()
    assert sum(map(len, batches)) == len(table)
    assert max(batch.nbytes for batch in batches) < 2 * limit.batch_bytes < table.nbytes / 3
    assert len(batches) < 60


def test_a_row_that_cannot_fit_is_refused_by_its_number(tmp_path):
    pq.write_table(pa.table({"x": lists([1, 1, 1, 1_000_000, 1])}), tmp_path / "x.parquet", row_group_size=2)
    schema = {"columns": {"x": {"vocabulary": {"size": 7}}}}
    with pytest.raises(datacheck.UsageError, match=r"Row 3 of .*x\.parquet decodes to about 8 MiB.*--memory"):
        datacheck.validate(tmp_path, schema, memory=16, screen=False)
    assert datacheck.validate(tmp_path, schema, memory=48, screen=False).ok


@pytest.mark.parametrize(
    "files",
    [
        {
            "self": "0::/pod/box",
            "pod/memory.max": str(500 * MIB),
            "pod/box/memory.max": "max",
            "pod/box/cpu.max": "50000 100000",
        },
        {
            "self": "4:memory:/box\n3:cpu,cpuacct:/box",
            "memory/memory.limit_in_bytes": str(500 * MIB),
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_the_defaults_are_the_containers(tmp_path, monkeypatch, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "self")
    assert (Memory().total, Memory().threads(None), Memory().threads(8)) == (400 * MIB, 1, 8)


def test_a_limit_takes_threads_away():
    assert [Memory.of_mib(mib).threads(8) for mib in (16, 400, 4_000)] == [1, 2, 8]
    with pytest.raises(datacheck.UsageError, match="in MiB"):
        Memory.of_mib(0)
