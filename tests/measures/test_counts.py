"""What it costs to keep and to add up counts."""

import json
import math
import pickle
from collections import Counter
from functools import reduce
from itertools import product
from operator import add

import numpy as np
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from datacheck.measures import runs as module
from datacheck.measures.counts import Counts, count_ids
from datacheck.rules.backend import CpuBackend


def counts_of(ids, limit=None):
    return count_ids(np.asarray(ids), CpuBackend(), limit)


def test_adding_many_small_counts_is_not_quadratic(monkeypatch):
    moved, merge = [], module.merge_counts
    monkeypatch.setattr(
        module, "merge_counts", lambda a, b: moved.append(len(a[0]) + len(b[0])) or merge(a, b)
    )
    sizes = np.random.default_rng(0).integers(1, 20, 2000)
    total = reduce(add, map(counts_of, np.split(np.arange(sizes.sum()), np.cumsum(sizes))))
    assert sum(moved) < 1.5 * sizes.sum() * math.log2(len(sizes))
    assert [run.ids.tolist() for run in total.distinct()] == [list(range(sizes.sum()))]


def test_strings_are_hashed_again_only_a_few_times(monkeypatch):
    hashed, merge = [], module.Run.of_texts
    monkeypatch.setattr(module.Run, "of_texts", lambda runs: hashed.extend(map(len, runs)) or merge(runs))
    total = Counts()
    for id in range(1000):
        total += count_ids(pa.array([str(id), f"{id}+", "all"]), CpuBackend())
        assert len(total.runs) < 20
    (run,) = total.distinct()
    assert (len(run), run.most_frequent(2)) == (2001, [(b"all", 1000), (b"0", 1)])
    assert sum(hashed) < 6 * len(run)


@pytest.mark.parametrize("below", [-5, 1, 8, 2**64])
@pytest.mark.parametrize("ids", [np.array([-3, 0, 7, 7, 2**40]), np.array([0, 7, 7, 2**63], np.uint64)])
def test_the_expected_bound_does_not_change_the_counts(ids, below):
    runs = count_ids(ids, CpuBackend(), below=below).distinct()
    assert dict(entry for run in runs for entry in run.most_frequent(9)) == Counter(ids.tolist())


def test_memory_follows_the_distinct_ids():
    rng, total = np.random.default_rng(0), Counts()
    for _ in range(500):
        total += counts_of(rng.integers(0, 1000, rng.integers(1, 300)))
        assert len(pickle.dumps(vars(total))) < 50_000


def test_past_the_limit_nothing_is_kept():
    total = reduce(add, (counts_of([-id], limit=50) for id in range(200)))
    assert (total.runs, total.exceeded, total.distinct()) == ([], True, None)


def test_ids_travel_in_a_few_bytes_each():
    ids = np.unique(np.random.default_rng(0).integers(0, 10**6, 50_000))
    counts, adapter = counts_of(ids), TypeAdapter(Counts)
    for dump, load in (pickle.dumps, pickle.loads), (adapter.dump_json, adapter.validate_json):
        assert len(dump(counts)) < 2 * len(ids)
        (run,) = (load(dump(counts)) + counts).distinct()
        assert np.array_equal(run.ids, ids) and (run.counts == 2).all()


@pytest.mark.parametrize("at", [0, 50, 100, -30])
def test_damaged_saved_counts_are_refused(at):
    adapter = TypeAdapter(Counts)
    saved = json.loads(adapter.dump_json(counts_of(np.arange(999) ** 2)))
    text = saved[0][-1]
    saved[0] = [text[:at] + "/" * 28 + text[at:][28:]]
    with pytest.raises(ValueError, match="Value error"):
        adapter.validate_json(json.dumps(saved))


@pytest.mark.parametrize("device", ["native", "numpy"], indirect=True)
@pytest.mark.parametrize("span", [3000, 10**5, 2**62])
def test_long_runs_add_up_however_they_interleave(span, device):
    rng = np.random.default_rng(0)
    batches = [
        rng.integers(-span, span, 9000),
        rng.integers(0, span // 50, 5000),
        np.arange(4000),
        [-span, span],
    ]
    for pair in product(batches, repeat=2):
        (run,) = (counts_of(pair[0]) + counts_of(pair[1])).distinct()
        ids, counts = np.unique(np.concatenate(pair), return_counts=True)
        assert np.array_equal(run.ids, ids) and np.array_equal(run.counts, counts)


@pytest.mark.parametrize("ids", [np.array([7, 7, 8]), pa.array(["7", "7", "8"])])
def test_counts_outgrow_32_bits(ids):
    (run,) = count_ids(ids, CpuBackend()).distinct()
    for _ in range(40):
        run += run
    assert run.most_frequent(1)[0][1] == run.count_of([7]) == 2**41
