"""Workloads beyond plain numbers: strings, gates, structs, nested lists, DELTA pages and tokens."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks import limits
from benchmarks.workloads import Rows, Workload, skewed_ids, starts_of

_IDS = {"vocabulary": {"size": limits.IDS}}


def _id_rows(rng: np.random.Generator, rows: int, faults: list[Rows]) -> pa.Table:
    columns = {name: skewed_ids(rng, limits.IDS, rows) for name in limits.EIGHT_COLUMNS}
    columns["f3"][faults[0]] = limits.IDS
    return pa.table(columns)


def ids() -> Workload:
    schema = {"version": 1, "columns": {"f*": _IDS}}
    return Workload("ids", schema, 500_000, 40_000_000, _id_rows, fault_kinds=1)


def gated() -> Workload:
    gate = {"share": {"of": [0], "max": limits.MOST_ZEROS}}
    return replace(ids(), name="gated", schema={"version": 1, "columns": {"f*": _IDS | gate}})


def delta() -> Workload:
    options = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
    return replace(ids(), name="delta", write_options=options)


def struct() -> Workload:
    def generate(rng: np.random.Generator, rows: int, faults: list[Rows]) -> pa.Table:
        return pa.table({"features": _id_rows(rng, rows, faults).to_struct_array()})

    schema = {"version": 1, "columns": {"features.f*": _IDS}}
    return replace(ids(), name="struct", schema=schema, generate=generate)


def strings() -> Workload:
    def generate(rng: np.random.Generator, rows: int, faults: list[Rows]) -> pa.Table:
        names = pa.array([*limits.names(), "a stranger"])
        places = {name: skewed_ids(rng, limits.NAMES, rows) for name in limits.EIGHT_COLUMNS}
        places["f3"][faults[0]] = limits.NAMES
        return pa.table({name: names.take(own) for name, own in places.items()})

    schema = {
        "version": 1,
        "vocabularies": {"names": {"file": "names.parquet", "column": "name"}},
        "columns": {"f*": {"vocabulary": "names"}},
    }
    files = {"names.parquet": lambda: pa.table({"name": limits.names()})}
    return Workload("strings", schema, 500_000, 40_000_000, generate, 1, files)


def nested() -> Workload:
    """About 4 visits to a row, of about 8 ids each."""

    def generate(rng: np.random.Generator, rows: int, faults: list[Rows]) -> pa.Table:
        rows_at = starts_of(rng.integers(1, 8, rows))
        visits_at = starts_of(rng.integers(1, 16, rows_at[-1]))
        values = skewed_ids(rng, limits.IDS, visits_at[-1])
        values[visits_at[rows_at[faults[0]]]] = limits.IDS
        visits = pa.ListArray.from_arrays(visits_at, values)
        return pa.table({"visits": pa.ListArray.from_arrays(rows_at, visits)})

    return Workload("nested", {"version": 1, "columns": {"visits": _IDS}}, 125_000, 10_000_000, generate, 1)


def tokens() -> Workload:
    """Lists of about 2,000 ids, with labels that ignore the first quarter, and a mask."""

    def generate(rng: np.random.Generator, rows: int, faults: list[Rows]) -> pa.Table:
        lengths = rng.integers(limits.CONTEXT - 96, limits.CONTEXT + 1, rows)
        starts = starts_of(lengths)
        input_ids = skewed_ids(rng, limits.TOKENS, starts[-1]).astype(np.int32)
        is_prompt = np.arange(starts[-1]) < np.repeat(starts[:-1] + lengths // 4, lengths)
        columns = {
            "input_ids": input_ids,
            "labels": np.where(is_prompt, np.int32(limits.IGNORED), input_ids),
            "attention_mask": np.ones(starts[-1], np.int8),
        }
        input_ids[starts[faults[0]]] = limits.TOKENS
        return pa.table({name: pa.ListArray.from_arrays(starts, values) for name, values in columns.items()})

    vocabulary, parallel = {"vocabulary": {"size": limits.TOKENS}}, {"same_length_as": "input_ids"}
    columns = {
        "input_ids": vocabulary | {"length": {"min": 1, "max": limits.CONTEXT}},
        "labels": {"vocabulary": {"size": limits.TOKENS}, "allow": [limits.IGNORED]} | parallel,
        "attention_mask": {"min": 0, "max": 1} | parallel,
    }
    return Workload("tokens", {"version": 1, "columns": columns}, 2_000, 128_000, generate, fault_kinds=1)


# Of the peers, only Polars is written for these.
ORDINARY = {make.__name__: make for make in (ids, strings, gated, struct, nested, delta, tokens)}
