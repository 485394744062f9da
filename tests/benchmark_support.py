"""Runs a benchmark contender on a few hundred rows."""

import importlib

import pyarrow.parquet as pq

from benchmarks.contenders import Job
from benchmarks.datasets import Dataset
from benchmarks.workloads import planted_rows


def as_text(tables, columns):
    # As text, since NaN is not equal to itself.
    return sorted(repr(row) for table in tables for row in table.select(columns).to_pylist())


def assert_finds_the_planted_rows(module, workload, root):
    run = importlib.import_module(f"benchmarks.contenders.{module}").run
    clean = Dataset.of(workload, 0).build(root)
    assert run(Job(workload, clean.folder, clean.schema)) == 0

    dataset = Dataset.of(workload, 0, dirty="one")
    dirty, out = dataset.build(root), root / "out"
    assert run(Job(workload, dirty.folder, dirty.schema, out=out)) == dirty.bad == 35

    columns = pq.read_schema(dirty.files[0]).names
    first_group = pq.ParquetFile(dirty.files[1]).read_row_group(0)
    planted = first_group.take(planted_rows(dataset.group_rows, seed=dataset.groups, bad=dirty.bad))
    assert as_text(map(pq.read_table, out.rglob("*.parquet")), columns) == as_text([planted], columns)
