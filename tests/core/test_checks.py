"""Checks: against DuckDB on random conditions, at the edges of each type, and in a forked worker."""

import datetime as dt
import multiprocessing
import random
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import datacheck
from datacheck.columns.arrow import columns_of
from datacheck.columns.shape import shapes_of
from datacheck.rules.sql import SqlEvaluator
from tests.core.helpers import codes


def failing(sql, table):
    table = pa.record_batch(table)
    shapes = list(shapes_of(table.schema))
    return SqlEvaluator("c", sql, shapes).failing_rows(columns_of(table.column, shapes)).tolist()


def random_table(rng, rows=60):
    def column(choices, type):
        return pa.array([rng.choice([*choices, None]) for _ in range(rows + 3)], type)[3:]

    return {
        "a": column([-128, -15, -1, 0, 1, 2, 25, 127], pa.int8()),
        "b": column([-(2**63), -7, 0, 2, 2**53 + 1, 2**63 - 1], pa.int64()),
        "u": column([0, 2, 2**63, 2**64 - 1], pa.uint64()),
        "f": column([-2.5, -0.5, 0.0, 0.25, 1.5, 2.0], pa.float64()),
        "s": column(["", "a", "Ab", " é ", "a%"], pa.string()),
        "l": column([[], [1], [2, None, -3], [None], [2**62] * 3], pa.list_(pa.int64())),
        "t": column([dt.datetime(2024, 1, day, 12) for day in (1, 2, 3)], pa.timestamp("ns")),
    }


# Integers, floats, strings, times and conditions. The first three forms of each lead to an end.
GRAMMAR = {
    "I": "a; b; u; 2; (-7); ({I} + {I}); ({I} - {I}); (a * {I}); ({I} % NULLIF(a, 0)); ABS({I}); (-{I}); "
    "COALESCE({I}, {I}); LEAST({I}, {I}); GREATEST({I}, {I}); LENGTH({S}); NULLIF({I}, {I}); ROUND(a, -1); "
    "CASE WHEN {B} THEN {I} ELSE {I} END; ARRAY_LENGTH(l); ARRAY_UPPER(l)",
    "F": "f; a; 1.5; ({F} + {F}); ({F} * f); ({F} / 4); ROUND({F}); CEIL({F}); LEAST({F}, {F})",
    "S": "s; 'a'; ''; LOWER({S}); TRIM({S}); COALESCE({S}, {S}); GREATEST({S}, {S}); CAST({I} AS TEXT)",
    "T": "t; DATE '2024-01-02'; t; ({T} + INTERVAL '12 hours'); COALESCE({T}, {T})",
    "B": "{I} < {I}; {I} = {I}; {F} >= {F}; {F} != {F}; {S} <= {S}; {T} > {T}; NOT ({B}); ({B} AND {B}); "
    "({B} OR {B}); {I} IS NULL; ({B}) IS NOT TRUE; {I} NOT IN (2, {I}, 0); {S} IN ('a', 'ab', ''); "
    "{I} BETWEEN {I} AND {I}; {S} LIKE '_%'; STARTS_WITH({S}, {S})",
}


def random_part(rng, sort, depth):
    text = rng.choice(GRAMMAR[sort].split("; ")[: None if depth > 0 else 3])
    first, *rest = text.split("{")
    return first + "".join(random_part(rng, each[0], depth - 1) + each[2:] for each in rest)


def test_random_conditions_agree_with_duckdb():
    duckdb, rng = pytest.importorskip("duckdb"), random.Random(11)
    table, connection = random_table(rng), duckdb.connect(config={"threads": 1})
    connection.register("stored", pa.table(table | {"row": range(60)}))
    wide = "a::hugeint as a, b::hugeint as b, u::hugeint as u, t::timestamp as t"
    connection.execute(f"create table wide as select * replace ({wide}) from stored")
    telling = 0
    for _ in range(400):
        sql = f"({random_part(rng, 'B', 3)}) OR a = 25"
        theirs = sql.replace("ARRAY_UPPER", "list_max")
        expected = [
            row for (row,) in connection.execute(f"select row from wide where not ({theirs})").fetchall()
        ]
        assert failing(sql, table) == sorted(expected), sql
        telling += bool(expected)
    assert telling > 200


EDGES = [[[0, 405], [9, 1]], [[1], []], []]
PRICES = pa.array([Decimal("0.10"), Decimal("0.25"), None], pa.decimal128(30, 2))


@pytest.mark.parametrize(
    ("sql", "values", "bad"),
    [
        ("ROUND(x, -1) = 10", [14, 5, 15, -14], [2, 3]),
        ("ROUND(x, -1) = -20", [-15.0, -14.9], [1]),
        ("x > 0 -- positive, or so\n AND x < 9 /* a AND b */", [1, 0, 9], [1, 2]),
        pytest.param(" OR ".join(f"x={k}" for k in range(490)), [489, 490], [1], id="long OR"),
        pytest.param("+".join("x" * 990) + " = 990", [1, 2], [1], id="long sum"),
        pytest.param("LEAST(" * 40 + "x" + ",9)" * 40 + ">0", [1.5, -1.0], [1], id="nested LEAST"),
        pytest.param("(" * 40 + "x" + " BETWEEN 1 AND 2)" * 40, [1, 3], [1], id="nested BETWEEN"),
        pytest.param(f"x IN {(-1, 999, *range(40))}", pa.array([39, 40, 255], pa.uint8()), [1, 2], id="IN"),
        ("ARRAY_UPPER(ARRAY_UPPER(x)) < 400", EDGES, [0]),
        ("ARRAY_SUM(ARRAY_SUM(x)) = 415", EDGES, [1, 2]),
        ("ARRAY_SUM(x * x - 1) > 0", [[2**62] * 9, [1], None], [1]),
        ("ARRAY_LOWER(x) = 'a'", [["b", "a"], ["b", None], []], [1]),
        ("x = x * 2", [[0, None], [1], []], [1]),
        ("ARRAY_SUM(COALESCE(x, x + 1)) = 3", [[1, 2], None, [4]], [2]),
        ("x * x * x > 0", [2**62, -(2**62)], [1]),
        ("x > 9007199254740992.5 - 0.5", [2**53 + 1, 2**53], [1]),
        ("x % 0 = 1", [1], []),
        ("x + 0.2 = 0.3", PRICES, [1]),
        ("x <= '0.1'", PRICES, [1]),
        ("ROUND(x, 1) = 0.3 AND CAST(x AS TEXT) = '0.25'", PRICES, [0]),
        ("x > 0", pa.array([2**100, -(2**100)], pa.decimal128(38, 0)), [1]),
        ("x < DATE '9999-01-01' AND x > '1970-01-01'", pa.array([1, 0], pa.timestamp("ns")), [1]),
        ("x >= DATE '2024-01-02'", ["2024-01-01T23:00:00-02:00", "2024-1-2", "2024-02-30"], [2]),
        ("CAST(x AS INT) > 0", ["+1", "0x10", "9" * 30, "1.5"], [1, 3]),
        (r"REGEXP_LIKE(x, '^\w+\s[\d.]$')", ["né 1", "n- 1"], [1]),
        (r"x LIKE 'a\%'", ["a\\b\n", "a%"], [1]),
        ("x > 0 OR LENGTH(x) > 0 OR ARRAY_SUM(x) > 0", pa.nulls(2), []),
    ],
)
def test_a_check_is_right(sql, values, bad):
    assert failing(sql, {"x": values}) == bad
    assert failing(sql, {"x": pa.array(values)[:0]}) == []


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("ROUND(x, x) > 0", "whole number"),
        ("x > 0 -- positive AND x < 9", "may hide"),
        ("x > 5--1", "may hide"),
        ("x > 0 /* open", r"has no \*/"),
        ("x > DATE '2024-02-30'", "is no date"),
        ("x > INTERVAL '1 month'", "vary in length"),
        ("REGEXP_LIKE(x, '(')", "cannot be used"),
    ],
)
def test_a_check_that_is_wrong_for_any_data_is_refused_at_once(sql, words):
    with pytest.raises(datacheck.SchemaError, match=words):
        datacheck.Schema({"checks": {"c": sql}})


@pytest.mark.parametrize(
    ("sql", "values"),
    [("ARRAY_UPPER(x) < 400", EDGES), ("ARRAY_CONTAINS(x, 1)", EDGES), ("x < 'soon'", [dt.date.today()])],
)
def test_a_check_that_does_not_fit_blames_no_row(sql, values):
    report = datacheck.validate(pa.table({"x": values}), {"checks": {"c": sql}})
    assert (codes(report), list(report.violations)) == (["wrong_type"], [])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_check_runs_in_a_forked_worker_after_its_parent_ran_one():
    schema, batch = datacheck.Schema({"checks": {"c": "x < 999"}}), {"x": np.arange(1000)}

    def bad_rows():
        return datacheck.check_batch(batch, schema).violations[0].rows

    assert bad_rows() == 1
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(40 + bad_rows()), daemon=True
    )
    worker.start()
    worker.join(30)
    worker.kill()
    assert worker.exitcode == 41
