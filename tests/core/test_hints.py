"""Each hint, where it must appear and where it must not."""

import math

import pyarrow as pa
import pytest

import datacheck
from tests.core.helpers import ID_BELOW_10, write

IDS = {"vocabulary": {"size": 10}}
FINE = [1] * 20
BAGS = {"offsets": {"of": "v", "include_last": True}}
OPEN_BAGS = {"offsets": {"of": "v", "include_last": False, "allow_empty": False}}


def hints(report):
    return " ".join(violation.get("hint", "") for violation in report.to_dict()["violations"])


@pytest.mark.parametrize(
    ("keys", "words", "shown", "not_shown"),
    [
        (IDS, "A size of 11 would fit", [*FINE, 10, 10], [*FINE, 10, 11]),
        (IDS, "`first: 1` if the ids run from 1 to 10", list(range(1, 11)), list(range(1, 12))),
        (IDS, "off by one", [[10, 1, 10], [1]], [[10, 1, 12], [1]]),
        ({"vocabulary": {"size": 10, "first": 1}}, "count from 0", [1, 0], [1, -1]),
        (IDS, "`padding: {id: -1, side: right}, allow: [-1]`", [[1, -1, -1], [2, -1]], [[1, -1, 2], [2, -1]]),
        (IDS, "side: left", [[99, 99, 1], [2]], [[99, 98, 1], [2]]),
        (IDS, "NaN was cast", [1, -(2**63)], [1, -(2**63), -5]),
        (IDS, "NaN was cast", pa.array([1, -(2**31)], pa.int32()), [1, 1 - 2**31]),
        (IDS, "signed hash", [*FINE, -(2**62) - 9, -(2**61), -77, 2**60], [*FINE, -1, -2, -3, 50]),
        (IDS, "wrapped", pa.array([*FINE, -128, -100, -3], pa.int8()), [*FINE, -1, -1, -1]),
        (IDS, "another run", [1, 20, 30, 40], [*FINE, 20, 30, 40]),
        ({}, "log of zero", [1.0, -math.inf], [math.nan, -math.inf]),
        (IDS, "likely nulls", [1.0, math.nan], [1.5, math.nan]),
        (
            {"length": {"max": 2}},
            "A limit of 3 would keep 99.9%",
            [[1]] * 997 + [[1] * 3] * 2 + [[1] * 9],
            [[1]] * 999 + [[1] * 9],
        ),
        (BAGS, "include_last: false", [[0, 1], [0, 2]], [[0, 1, 3], [0, 4]]),
        (OPEN_BAGS, "include_last: true", [[0, 1, 3], [0, 3]], [[0, 1, 1], [0, 0]]),
        (BAGS, "they are lengths", [[2, 1], [1, 1, 1]], [[1, 3], [2, 3]]),
    ],
)
def test_hint(keys, words, shown, not_shown):
    for values, expected in (shown, True), (not_shown, False):
        report = datacheck.validate(
            pa.table({"x": values, "v": [[1, 2, 3]] * len(values)}), {"columns": {"x": keys}}
        )
        assert not report.ok
        assert (words in hints(report)) == expected, hints(report)


def test_there_is_no_hint_where_nothing_fits():
    report = datacheck.validate(pa.table({"x": [*FINE, 17, 400]}), ID_BELOW_10)
    assert "hint" not in report.to_dict()["violations"][0]


@pytest.mark.parametrize(
    ("dirty", "words"),
    [
        (["d=1/a"], "All these rows are in d=1/a.parquet"),
        (["d=1/a", "d=1/b"], "in the partition d=1"),
        (["d=1/a", "d=2/a"], None),
    ],
)
def test_where_the_bad_rows_lie(tmp_path, dirty, words):
    for name in "d=1/a", "d=1/b", "d=2/a":
        write(tmp_path / f"{name}.parquet", {"x": FINE + [17, 400, 23] * (name in dirty)})
    found = hints(datacheck.validate(tmp_path, ID_BELOW_10))
    assert words in found if words else not found
