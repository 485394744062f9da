"""Bounds on dates and times."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone

import pandas as pd
import pyarrow as pa
import pytest

import datacheck
from tests.core.helpers import codes, counts, quarantined, write

START = datetime(2026, 1, 1, tzinfo=UTC)
TYPES = [pa.date32(), pa.date64(), pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo"), pa.string()]


@pytest.mark.parametrize("seed", range(20))
def test_bounds_against_plain_python(seed, here):
    rng, type = random.Random(seed), TYPES[seed % len(TYPES)]
    step = timedelta(hours=24 if pa.types.is_date(type) else 6)
    moments = [START + step * rng.randrange(-8, 16) for _ in range(60)]
    low, high = START + timedelta(hours=rng.choice([0, 6, 7])), date(2026, 1, 3)
    in_paris = low.astimezone(timezone(timedelta(hours=1)))
    given = rng.choice([low, low.replace(tzinfo=None), in_paris, in_paris.isoformat(), pd.Timestamp(low)])
    stored = pa.array([each.isoformat() for each in moments] if type == pa.string() else moments).cast(type)
    write("data/a.parquet", {"t": stored}, row_group_size=7)
    schema = datacheck.Schema({"columns": {"t": {"min": given, "max": rng.choice([high, str(high)])}}})
    (here / "schema.yaml").write_text(schema.to_yaml())
    expected = [row for row, each in enumerate(moments) if each < low or each.date() > high]

    datacheck.validate("data", "schema.yaml", out="out")
    assert [row["_row"] for row in quarantined("out")] == expected
    assert counts(datacheck.check_batch(pa.table({"t": stored}), schema)) == {
        ("t", "out_of_range"): len(expected)
    }


def test_lists_nulls_and_times_of_day():
    table = pa.table({"t": [[time(9), None], [time(9), time(17, 0, 1)]]})
    keys = {"min": "09:00", "max": time(17), "nullable_elements": True}
    [violation] = datacheck.validate(table, {"columns": {"t": keys}}).violations
    assert [(each.row, each.position) for each in violation.examples] == [(1, 1)]


@pytest.mark.parametrize("spelled", ["2026-01-0{}", "2026010{}"])
def test_a_partition_is_read_as_a_date(spelled, here):
    for day in 1, 2:
        write(f"data/day={spelled.format(day)}/a.parquet", {"x": [day] * day})
    assert datacheck.validate("data", {"columns": {"day": {"min": "2026-01-01"}}}).ok
    assert counts(datacheck.validate("data", {"columns": {"day": {"max": "2026-01-01"}}})) == {
        ("day", "out_of_range"): 2
    }


def test_checks_read_a_partition_as_text_or_as_a_date(here):
    write("data/day=2026-01-01/a.parquet", {"t": [datetime(2026, 1, 1, 8), datetime(2026, 1, 2, 8)]})
    checks = {"text": "day >= '2026-01-01'", "within": "t >= day AND t < day + INTERVAL '1 day'"}
    assert counts(datacheck.validate("data", {"checks": checks})) == {("within", "check"): 1}


@pytest.mark.parametrize(
    ("value", "words"), [(datetime(1970, 1, 21), "too fine a unit"), ("01/02/2026", "ISO 8601")]
)
def test_hints(value, words):
    [violation] = datacheck.validate(
        pa.table({"t": [value]}), {"columns": {"t": {"min": "2026-01-01"}}}
    ).violations
    assert words in violation.hint


def test_numbers_and_times_do_not_bound_each_other():
    for values, bound in ([1], "2026-01-01"), ([START], 5), ([START], "09:00"):
        assert codes(datacheck.validate(pa.table({"t": values}), {"columns": {"t": {"min": bound}}})) == [
            "wrong_type"
        ]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"min": "2026-02-30"}, "no date or time"),
        ({"min": "2026-02-02", "max": "2026-02-01"}, "is after max"),
        ({"min": "2026-02-02", "max": 5}, "both numbers or both times"),
        ({"min": "2026-02-02", "max": "09:00"}, "both times of day"),
        ({"min": "2026-02-02", "repair": {"out_of_range": 0}}, "cannot be repaired"),
    ],
)
def test_mistakes(keys, words):
    with pytest.raises(datacheck.SchemaError, match=f"columns.t: .*{words}"):
        datacheck.Schema({"columns": {"t": keys}})
