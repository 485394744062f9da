import random

import numpy as np
import pyarrow as pa
import pytest

import datacheck
from tests.core.helpers import codes, counts, quarantined, reasons, write
from tests.mappings.support import RESERVED, categorify, encoded, save


def oracle(ids, raw, pairs, reserved, padding):
    """The rule that one row breaks and where, in plain Python."""
    if ids is None or (raw is None and isinstance(ids, list)):
        return None
    start, is_list = 0, isinstance(ids, list)
    if not is_list:
        ids, raw = [ids], [raw]
    if excess := len(ids) - len(raw):
        filler = [reserved.get("padding", "none") if padding is None else padding] * excess
        if excess < 0 or filler not in (ids[-excess:], ids[:excess]):
            return "length_mismatch", None
        start = 0 if ids[-excess:] == filler else excess
    for position, (id, value) in enumerate(zip(ids[start:], raw, strict=False), start):
        if id not in {*pairs.values(), *reserved.values()} or (is_list and id == padding):
            continue
        if value is None:
            is_right = "null" not in reserved or id in (
                reserved.get(k) for k in ("null", "unseen", "padding")
            )
        else:
            is_right = id == pairs.get(str(value), reserved.get("unseen"))
        if not is_right:
            return "wrong_id", position if is_list else None
    return None


@pytest.mark.parametrize("seed", range(24))
def test_it_agrees_with_plain_python(seed):
    rng = random.Random(seed)
    is_list, is_text = seed % 2, seed % 4 > 1
    values = [f"v{n}" if is_text else n for n in range(-2, 8)]
    pairs = {
        str(value): rng.randrange(3, 12) * rng.choice([1, 1, 1 + 999 * (seed % 3 == 0)])
        for value in values[:7]
    }
    reserved = rng.choice([{}, RESERVED, RESERVED | {"null": 2}])
    padding = rng.choice([None, 0]) if is_list and reserved else None

    def pair():
        value = rng.choice([*values, None])
        return value, pairs.get(str(value), 1) if rng.random() < 0.8 else rng.choice(
            [*range(13), *pairs.values(), None]
        )

    def row():
        if not is_list:
            return pair()
        both, filler = (
            [pair() for _ in range(rng.randrange(4))],
            [rng.choice([0, 0, 0, 3])] * rng.choice([0, 0, 2]),
        )
        ids = [id for _, id in both]
        return rng.choice([[value for value, _ in both]] * 9 + [None]), rng.choice(
            [ids + filler, filler + ids] * 5 + [None]
        )

    raw, ids = zip(*(row() for _ in range(150)), strict=True)
    write("data/a.parquet", {"name": list(raw), "x": list(ids)}, row_group_size=60)
    keys = {"nullable": True, "nullable_elements": True} | ({} if padding is None else {"padding": {"id": 0}})
    datacheck.validate("data", encoded({"mapping": save(pairs), "reserved": reserved}, **keys), out="out")
    found = {
        row: (rule, at)
        for row, _, rule, at in reasons(quarantined("out"))
        if rule in ("wrong_id", "length_mismatch")
    }
    expected = {
        row: fault for row in range(150) if (fault := oracle(ids[row], raw[row], pairs, reserved, padding))
    }
    assert found == expected and expected


@pytest.mark.parametrize(
    ("raw", "keys"),
    [
        (pa.array([7, 8, 9], pa.uint64()), ["7", "8"]),
        (pa.array([7, 8, 9], pa.int8()), ["7.0", "8.0"]),
        (pa.array([7.0, 1e15, 0.5]), ["7", "1000000000000000"]),
        (pa.array(["007", "7.0", "7"]).dictionary_encode(), ["007", "7.0"]),
        (pa.array([True, False, None]), ["true", "False"]),
        (pa.array([0, 1, 2], pa.date32()), ["1970-01-01", "1970-01-02"]),
    ],
)
def test_raw_values_of_any_type_match_json_keys(raw, keys):
    save(dict(zip(keys, [2, 3], strict=True)))
    sound = datacheck.validate(pa.table({"name": raw, "x": [2, 3, 1]}), encoded())
    assert (sound.status, sound.violations, sound.findings) == ("passed", [], [])
    assert counts(datacheck.validate(pa.table({"name": raw, "x": [3, 2, 1]}), encoded())) == {
        ("x", "wrong_id"): 2
    }


def test_lists_of_lists():
    save({"a": 2, "b": 3})
    table = pa.table(
        {"name": [[["a"], ["b"]], [["a", "b"]], [["a"], ["b"]]], "x": [[[2], [3]], [[3]], [[2], [2]]]}
    )
    assert counts(datacheck.validate(table, encoded())) == {("x", "wrong_id"): 1, ("x", "length_mismatch"): 1}


@pytest.mark.parametrize(
    ("values", "first", "sound", "wrong"),
    [([10, 20], 3, [3, 4, 2, 1], [4, 2, 3, 3]), ([None, 10, 20], 0, [1, 2, 0, 0], [2, 0, 1, 1])],
    ids=["from 23.06", "up to 23.05"],
)
def test_categorify(values, first, sound, wrong):
    table = pa.table({"name": [10, 20, 30, None] * 2, "x": sound + wrong})
    report = datacheck.validate(table, encoded({"categorify": categorify(values, first=first)}))
    assert [each.row for each in report.violations[0].examples] == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("names", "ids", "cause", "words"),
    [
        ("abc", [3, 4, 5], "off_by_one", "1 above"),
        ("abc", [4, 2, 3], "another_run", "another fit"),
        ("abc", [1, 1, 1], None, "before the mapping grew"),
        ("ABC", [2, 3, 4], None, "spelt otherwise"),
    ],
)
def test_hints(names, ids, cause, words):
    save({"a": 2, "b": 3, "c": 4, "d": 5})
    (violation,) = datacheck.validate(pa.table({"name": list(names), "x": ids}), encoded()).violations
    assert violation.cause == cause and words in violation.hint
    assert violation.examples[0].value.startswith(f"{ids[0]} for '{names[0]}', which ")


def test_a_raw_column_that_cannot_serve():
    save({"a": 2})
    assert codes(datacheck.validate(pa.table({"x": [2]}), encoded())) == ["missing_column"]
    assert codes(datacheck.validate(pa.table({"x": [2], "name": [["a"]]}), encoded())) == ["wrong_type"]


def test_a_live_batch():
    save({"7": 2, "8": 3})
    batches = [
        {"x": np.array([[2, 3]]), "name": np.array([[7, 8]])},
        {"x": np.array([[2, 2]]), "name": np.array([[7, 8]])},
    ]
    guarded = iter(datacheck.guard(batches, {"columns": encoded()["columns"]}))
    next(guarded)
    with pytest.raises(datacheck.ValidationFailed, match="wrong_id"):
        next(guarded)


WITHIN_A_ROW = {"unique_elements": True, "disjoint_from": "others"}


def within_a_row(x, others, **keys):
    vocabulary = {"mapping": save({"a": 2, "b": 3}), "reserved": {"padding": 0, "unseen": 1}}
    columns = {"x": {"vocabulary": vocabulary, **WITHIN_A_ROW}, "others": {"vocabulary": vocabulary}}
    return datacheck.validate(pa.table({"x": [x], "others": [others]}), {"columns": columns, **keys})


def test_rules_within_a_row_pass_over_the_padding_that_a_mapping_reserves():
    assert within_a_row([2, 0, 0], [3, 0], checks={"c": "ARRAY_LAST(x) = 2"}).status == "passed"
    assert [each.rule for each in within_a_row([2, 2, 0], [3, 0]).violations] == ["repeated_element"]


def test_equal_unseen_ids_are_told_from_equal_values():
    unseen, known = (within_a_row([id, id], [id]).violations for id in (1, 2))
    assert ["raw values instead" in each.hint for each in (*unseen, *known)] == [True, True, False, False]
