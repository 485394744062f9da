import json
from pathlib import Path

import pyarrow as pa
import pytest

from tests.report.runs import IDS, command, odd_run, run

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def two_days(here):
    files = {
        "day=1/a.parquet": {"id": [1, 10, None], "price": [None, 1.0, -1.0]},
        "day=10/a.parquet": {"id": [11, 2], "price": [None, 2.0]},
    }
    run(files, IDS | {"price": {"min": 0}})


def rows_shown(capsys, *options):
    status, out, _ = command(capsys, "show", "out", "--json", *options)
    assert status == 0
    return json.loads(out, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [(1, 0), (1, 1), (1, 2), (10, 0)]),
        ("--column id", [(1, 1), (1, 2), (10, 0)]),
        ("--rule out_of_range --rule out_of_vocabulary", [(1, 1), (1, 2), (10, 0)]),
        ("--column id --rule null_value", [(1, 2)]),  # not the row with a bad id and a null price
        ("--rule too_long", []),
        ("--file day=1 --column price", [(1, 0), (1, 2)]),
        ("--file ./day=10/a.parquet", [(10, 0)]),
        ("--file *0/*", [(10, 0)]),
        ("--limit 2", [(1, 0), (1, 1)]),
    ],
)
def test_filters(two_days, capsys, options, expected):
    assert [(row["day"], row["_row"]) for row in rows_shown(capsys, *options.split())] == expected


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [
        ("--column", "Prize", "price"),
        ("--rule", "too-long", "too_long"),
        ("--file", "day=1/a.parq", "day=1/a.parquet"),
    ],
)
def test_a_misspelt_filter_gets_the_nearest_name(two_days, capsys, option, typed, meant):
    status, out, error = command(capsys, "show", "out", "--json", option, typed)
    assert (status, json.loads(out)["status"]) == (2, "error")
    assert f"Did you mean {meant!r}?" in error


def test_the_bad_element_is_marked_also_in_a_struct(capsys):
    table = {"s": [[{"id": id} for id in [1] * 9 + [77, 2]]], "note": ["kept"]}
    run({"a.parquet": table}, {"s.id": IDS["id"]})
    assert command(capsys, "show", "out")[1].split("\n")[:2] == [
        "a.parquet row 0",
        "  s.id[9]  out_of_vocabulary  […, 1, 1, 1, 1, 1, 1, >>77<<, 2]",
    ]
    assert f"[{'1, ' * 9}>>77<<, 2]" in command(capsys, "show", "out", "--all")[1]


def test_a_match_far_into_a_file(capsys):
    run({"a.parquet": {"id": [10] * 5000 + [None]}})
    assert [row["_row"] for row in rows_shown(capsys, "--rule", "null_value")] == [5000]


def test_it_reads_no_further_than_it_shows(capsys):
    run({"a.parquet": {"id": [10] * 30}, "b.parquet": {"id": [10]}})
    Path("out/quarantine/b.parquet").write_text("damaged")
    status, out, _ = command(capsys, "show", "out")
    assert status == 0 and out.endswith("10 of 31 quarantined rows. More match: --limit 0 shows them all.\n")
    status, _, error = command(capsys, "show", "out", "--limit", "0")
    assert status == 2 and "b.parquet" in error


def test_values_that_json_lacks_become_text(capsys):
    times = pa.array([[1]], pa.list_(pa.timestamp("ns")))
    run({"a.parquet": {"id": [float("nan")], "times": times, "raw": [b"a\xff"]}})
    (row,) = rows_shown(capsys)
    assert (row["id"], row["times"], row["raw"]) == ("nan", ["1970-01-01 00:00:00.000000001"], r"a\xff")


def test_warned_rows_are_explained(capsys):
    run({"a.parquet": {"id": [10]}}, schema={"warn": ["out_of_vocabulary"]})
    assert "only draw a warning" in command(capsys, "show", "out", "--column", "id")[1]


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_users_text_stays_text(capsys, options):
    odd_run()
    out = command(capsys, "show", "out", *options)[1]
    assert out.replace("\n", "").isprintable() and "[red]" in out


def test_a_folder_without_a_run(capsys):
    status, _, error = command(capsys, "show", "nowhere")
    assert status == 2 and "nowhere holds no report.json" in error
