import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.report.runs import command, odd_run, run
from tests.support import shared_data

pytestmark = pytest.mark.usefixtures("here")


def pair(a, b, *, sizes=(10, 10), profile=True):
    for out, ids, size in zip("ab", (a, b), sizes, strict=True):
        run({"x.parquet": {"id": ids}}, {"id": {"vocabulary": {"size": size}}}, out, profile=profile)


def changes(capsys):
    found = json.loads(command(capsys, "compare", "a", "b", "--json")[1])["changes"]
    return {change["measure"]: change for change in found}


@pytest.mark.parametrize(
    ("a", "b", "option", "just_enough", "too_little"),
    [
        ([1] * 10, [1] * 11, "--max-rows-change", "10%", "9.9%"),
        ([1] * 10, [1] * 9, "--max-rows-change", "0.1", "0"),
        ([10] + [1] * 9, [10] * 4 + [1] * 6, "--max-bad-increase", "30%", "29%"),
        ([1, 2, 3], [1, 1, 1], "--max-coverage-change", "20%", "19%"),
        ([[1, 2]], [[1, 2, 3]], "--max-length-change", "50%", "49%"),
        ([1, 1, 1, 2], [1, 2, 2, 3], "--max-top-shift", "50%", "49%"),
    ],
)
def test_thresholds(capsys, a, b, option, just_enough, too_little):
    pair(a, b)
    assert command(capsys, "compare", "a", "b")[0] == 0
    assert command(capsys, "compare", "a", "b", option, just_enough)[0] == 0
    status, out, _ = command(capsys, "compare", "a", "b", option, too_little)
    assert status == 1 and out.endswith(f"EXCEEDED  {option}\n")


def test_fewer_bad_rows_exceed_nothing(capsys):
    pair([10, 1], [1, 1])
    assert command(capsys, "compare", "a", "b", "--max-bad-increase", "0")[0] == 0
    moved = changes(capsys)
    assert [moved["violation_share"][key] for key in ("rule", "a", "b")] == ["out_of_vocabulary", 0.5, 0]
    assert (moved["range"]["a"], moved["range"]["b"]) == ([1, 10], [1, 1])


def test_nulls_and_the_distance(capsys):
    pair([1, 1, 2, 2], [1, 3, 2, None])
    moved = changes(capsys)
    assert (moved["nulls"]["a"], moved["nulls"]["b"], moved["distance"]["change"]) == (0, 0.25, 0.5)
    text = command(capsys, "compare", "a", "b")[1]
    assert "Nulls\n  id  0% -> 25%" in text and "id  50% in total variation" in text


def test_growth_from_no_rows_exceeds_any_threshold(capsys):
    pair(np.array([], np.int64), [1], profile=False)
    assert command(capsys, "compare", "a", "b", "--max-rows-change", "900%")[0] == 1


def test_equal_runs(capsys):
    pair([1, 2], [2, 1])
    status, out, _ = command(
        capsys, "compare", "a", "b/report.json", "--same-vocabularies", "--max-top-shift", "0"
    )
    assert status == 0 and "Nothing moved." in out and "WITHIN" in out


def test_a_smaller_vocabulary(capsys):
    pair([1], [1], sizes=(11, 10), profile=False)
    assert command(capsys, "compare", "a", "b", "--same-vocabularies")[0] == 1


def test_a_refitted_category_file_of_the_same_size(capsys):
    pair([1], [1], profile=False)
    for file in Path("a/report.json"), Path("b/report.json"):
        document = json.loads(file.read_text())
        document["vocabularies"]["id"]["category_fingerprint"] = file.parent.name
        file.write_text(json.dumps(document))
    assert command(capsys, "compare", "a", "b", "--same-vocabularies")[0] == 1


def test_unseen_users_in_a_real_validation_set(capsys):
    for part in "train", "valid":
        command(
            capsys,
            "validate",
            str(shared_data(f"nvtabular/movielens-multihot/{part}")),
            "--profile",
            "--out",
            part,
        )
    status, out, _ = command(capsys, "compare", "train", "valid", "--max-unseen-increase", "50%")
    assert status == 1 and "userId   0% -> 90.2%  exceeded" in out and out.count("exceeded") == 1
    assert (
        command(capsys, "compare", "valid", "train", "--max-unseen-increase", "0", "--same-vocabularies")[0]
        == 0
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_shift_never_overstates_what_moved(capsys, seed):
    a, b = np.random.default_rng(seed).integers(40, size=(2, 300))
    pair(a, b, sizes=(40, 40))
    moved = (Counter(a.tolist()) - Counter(b.tolist())).total() / 300
    assert 0 < changes(capsys)["frequent_ids"]["change"] <= moved + 1e-12


@pytest.mark.parametrize(
    ("b", "profile", "option", "complaint"),
    [
        ([[1]], False, "--max-top-shift", "OUT_A was validated without --profile"),
        ([[1]], True, "--max-unseen-increase", "nothing to judge"),
        ([1], True, "--max-length-change", "cannot judge id"),
    ],
)
def test_what_was_not_measured_never_passes(capsys, b, profile, option, complaint):
    pair([[1]], b, profile=profile)
    status, out, error = command(capsys, "compare", "a", "b", option, "100%")
    assert (status, out) == (2, "") and complaint in error


def test_a_run_that_stopped_early_never_passes(capsys):
    run({"x.parquet": {"id": [1]}}, out="a")
    run({"x.parquet": {"id": [10]}}, out="b", fail_fast=True)
    status, _, error = command(capsys, "compare", "a", "b", "--max-rows-change", "100%")
    assert status == 2 and "OUT_B stopped early" in error


@pytest.mark.parametrize("text", ["5", "nan", "-1%", "five"])
def test_an_unclear_threshold(capsys, text):
    status, _, error = command(capsys, "compare", "a", "b", f"--max-rows-change={text}")
    assert status == 2 and "such as 5%" in error


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_file_that_is_no_report_of_ours(capsys, content):
    Path("x.json").write_text(content)
    status, _, error = command(capsys, "compare", "x.json", "x.json")
    assert status == 2 and "x.json is" in error


def test_users_text_stays_text(capsys):
    run({"x.parquet": {"id": [1]}}, out="a", profile=True)
    odd_run(out="b", profile=True)
    out = command(capsys, "compare", "a", "b", "--all")[1]
    assert out.replace("\n", "").isprintable() and "<script>" in out
