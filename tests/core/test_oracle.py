"""The clean copy, and the files of other writers, against the oracle."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datacheck
from datacheck.columns.shape import shapes_of
from tests.core import oracle
from tests.core.helpers import as_dict, codes, quarantined, read, reasons, write
from tests.core.random_data import random_case
from tests.support import shared_data


@pytest.mark.parametrize("seed", range(200, 215))
def test_every_row_is_in_the_clean_copy_or_in_quarantine(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("datacheck.memory.BATCH_BYTES", 4_000)
    table, columns, _ = random_case(seed)
    columns["id"]["repair"] = {"out_of_vocabulary": 1}
    columns["history"] |= {
        "length": {"max": 4},
        "repair": {"too_long": ["keep_first", "keep_last"][seed % 2]},
    }
    original = read(write(tmp_path / "data/a.parquet", table, row_group_size=25))
    schema = {"columns": columns}

    report = datacheck.validate(
        tmp_path / "data", schema, out=tmp_path / "out", clean=tmp_path / "clean", max_bad="100%"
    )
    assert report.ok
    aside = {row["_row"]: row for row in quarantined(tmp_path / "out")}
    clean = read(tmp_path / "clean/a.parquet")
    kept = iter(clean.to_pylist())
    for number, row in enumerate(original.to_pylist()):
        if number in aside:
            assert repr({name: aside[number][name] for name in row}) == repr(row)  # repr: NaN equals itself
        if number not in aside:
            assert repr(next(kept)) == repr(row)
        elif aside[number]["_repaired"]:
            assert next(kept)["word"] == row["word"]
    assert next(kept, None) is None
    assert clean.schema.equals(original.schema, check_metadata=True)
    assert oracle.violations(clean.to_pylist(), columns, _) == {}


def leaf(value, path):
    """A struct's field, through any lists above it."""
    if value is None or not path:
        return value
    if isinstance(value, list):
        return [leaf(inner, path) for inner in value]
    return leaf(list(value.values() if isinstance(value, dict) else value)[path[0]], path[1:])


def cells_of(column, path):
    while path and pa.types.is_struct(column.type):  # its other fields may be beyond Python's types
        column, path = column.flatten()[path[0]], path[1:]
    return [leaf(cell, path) for cell in column.to_pylist()]


def test_files_of_other_writers(tmp_path):
    files = sorted(shared_data("public/parquet-testing").glob("*.parquet"))
    assert len(files) == 38
    for file in files:
        schema = pq.read_schema(file)
        shapes = [s for s in shapes_of(schema) if pa.types.is_integer(s.type) or pa.types.is_floating(s.type)]
        shapes = shapes or list(shapes_of(schema))[:1]
        columns = {
            shape.name: ({"vocabulary": {"size": 5}} if pa.types.is_integer(shape.type) else {})
            | ({"length": {"min": 1, "max": 3}} if shape.depth else {})
            for shape in shapes
        }
        report = datacheck.validate(file, {"columns": columns}, out=tmp_path / file.name)
        if "corrupt-checksum" in file.name:
            assert codes(report) == ["unreadable_file"]
            continue
        table = read(file)
        cells = {shape.name: cells_of(table[shape.field], shape.path) for shape in shapes}
        expected = oracle.violations(
            [{name: cells[name][row] for name in cells} for row in range(len(table))], columns
        )
        aside = [
            read(part).select(["_row", "_violations"]) for part in (tmp_path / file.name).glob("quarantine/*")
        ]
        assert as_dict(reasons([row for part in aside for row in part.to_pylist()])) == expected, file.name
        assert report.to_dict()["rows"]["total"] == len(table)
        assert report.ok == (len(table) > 0 and not expected), file.name
