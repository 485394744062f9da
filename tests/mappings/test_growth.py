import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import datacheck
from datacheck.storage import Location
from tests.core.helpers import quarantined, snapshot, without_run, write
from tests.mappings.support import RESERVED, categorify, encoded, save


def vocabulary(kind, content):
    """It overwrites the file of the run before."""
    if kind == "size":
        return {"size": content}
    if kind == "categorify":
        return {"categorify": categorify(content)}
    return {kind: save(content)}


def run(kind, content, **options):
    write("data/a.parquet", {"x": [3, 4]})
    return datacheck.validate(
        "data", {"columns": {"x": {"vocabulary": vocabulary(kind, content)}}}, **options
    )


def change(a, b):
    compared = datacheck.compare(a, b, same_vocabularies=True)
    (move,) = (each for each in compared.changes if each.measure == "vocabulary")
    assert compared.ok == (move.vocabulary.kind == "grew") and move.vocabulary.message in str(compared)
    return move.vocabulary


APPENDED = [
    ("size", 5, 9),
    ("file", [3, 4, 9], [3, 4, 9, 7]),
    ("mapping", {"a": 3, "b": 4}, {"c": 5, "b": 4, "a": 3}),
    ("categorify", ["a", "b"], ["a", "b", "c"]),
]
INSERTED = [("file", [3, 4, 9], [7, 3, 4, 9]), ("mapping", {"a": 3, "b": 4}, {"c": 1, "a": 3, "b": 4})]
REFITTED = [
    ("size", 9, 5, "had ids 0..8"),
    ("file", [3, 4, 9], [3, 4, 7, 8], "lost 1 member, such as 9"),
    ("mapping", {"a": 3, "b": 4}, {"a": 4, "b": 3}, "'a' was 3 and is 4, 'b' was 4 and is 3"),
    ("mapping", {"a": 3, "b": 4, "c": 5}, {"a": 3, "b": 4, "d": 5, "e": 6}, "'c' was 5 and is gone"),
    ("categorify", ["a", "b"], ["a", "c", "b"], "'b' was 4 and is 5"),
]


@pytest.mark.parametrize(("kind", "before", "after"), APPENDED + INSERTED)
def test_growth_passes(kind, before, after):
    run(kind, before, out="a", profile=True)
    assert not run(kind, after, out="b", baseline="a").findings
    vocabulary(kind, before)
    assert change("a", "b").kind == "grew"


@pytest.mark.parametrize(("kind", "before", "after"), APPENDED)
def test_growth_at_the_end_needs_no_output_folder(kind, before, after):
    assert change(run(kind, before), run(kind, after)).kind == "grew"


@pytest.mark.parametrize(("kind", "before", "after", "words"), REFITTED)
def test_a_refit_is_named_though_the_file_was_overwritten(kind, before, after, words):
    run(kind, before, out="a", profile=True)
    report = run(kind, after, out="b", baseline="a")
    (finding,) = report.findings
    assert (report.ok, finding.code) == (False, "vocabulary_changed") and words in finding.message
    assert words in change("a", "b").message


def test_without_a_copy_the_profile_names_frequent_values():
    before = run("mapping", {"a": 3, "b": 4}, profile=True)
    assert "'a' was 3 and is 5" in change(before, run("mapping", {"c": 3, "b": 4, "a": 5})).message


def test_what_cannot_be_told_does_not_pass():
    run("file", [3, 4, 9], out="a")
    shutil.rmtree("a/vocabularies")
    assert change("a", run("file", [7, 3, 4, 9])).kind == "unknown"


def test_more_hash_buckets_are_no_growth():
    hashed = {"categorify": categorify([None, "a"], first=0), "freq_threshold": 0}
    a, b = (datacheck.lint({"columns": {"x": {"vocabulary": hashed | {"num_buckets": n}}}}) for n in (5, 9))
    assert change(a, b).kind == "unknown"


def test_a_reserved_id_that_moved():
    save({"a": 3})
    a, b = (
        datacheck.lint(encoded({"mapping": "ids.json", "reserved": reserved}))
        for reserved in (RESERVED, {"padding": 1, "unseen": 0})
    )
    assert "reserved for padding was 0, and is 1" in change(a, b).message


@pytest.mark.parametrize(("kind", "before", "after"), APPENDED[:2])
def test_a_report_of_the_first_release_shows_growth(kind, before, after):
    document = run(kind, before).to_dict()
    document["vocabularies"]["x"] = {
        key: document["vocabularies"]["x"][key] for key in ("size", "fingerprint")
    }
    document["run"].pop("vocabulary_files", None)
    Path("old.json").write_text(json.dumps(document))
    assert change("old.json", run(kind, after)).kind == "grew"


def resumed_files(schema):
    """Run with `resume`, and require all that a fresh run would give."""
    report = datacheck.validate("data", schema, resume=True, out="out", clean="clean", profile=True)
    fresh = datacheck.validate("data", schema, out="fresh", clean="fresh-clean", profile=True)
    assert without_run(report) == without_run(fresh)
    assert quarantined("out") == quarantined("fresh")
    assert not report.ok or snapshot("clean") == snapshot("fresh-clean")
    return report.to_dict()["run"]["resumed_files"]


@pytest.mark.parametrize(("kind", "before", "after"), APPENDED)
def test_resume_scans_only_what_growth_may_have_changed(kind, before, after):
    write("data/sound.parquet", {"x": [3, 4]})
    write("data/null.parquet", {"x": [3, None]})
    write("data/early.parquet", {"x": [3, 5, 7, 99]})

    def resumed(content):
        column = {"vocabulary": vocabulary(kind, content), "share": {"of": 3, "max": "90%"}}
        return resumed_files({"columns": {"x": column}, "max_bad": "90%"})

    assert [resumed(content) for content in (before, after, after)] == [0, 2, 3]


@pytest.mark.parametrize(("kind", "before", "after", "words"), REFITTED)
def test_resume_keeps_nothing_after_a_refit(kind, before, after, words):
    write("data/a.parquet", {"x": [3, 4]})
    for content in before, after:
        assert resumed_files({"columns": {"x": {"vocabulary": vocabulary(kind, content)}}}) == 0


def test_resume_judges_formerly_unseen_values_again():
    write("data/known.parquet", {"name": ["a"], "x": [2]})
    write("data/unseen.parquet", {"name": ["a", "b"], "x": [2, 1]})
    save({"a": 2})
    resumed_files(encoded())
    save({"a": 2, "b": 3})
    assert resumed_files(encoded()) == 1
    assert [row["name"] for row in quarantined("out")] == ["b"]


def test_resume_sees_that_the_ids_outgrew_their_type():
    write("data/a.parquet", {"x": pa.array([3], pa.int8())})
    sizes = 100, 128, 129, 130
    assert [resumed_files({"columns": {"x": {"vocabulary": {"size": n}}}}) for n in sizes] == [0, 1, 0, 0]


def kept_copy(out):
    [copy] = Path(out, "vocabularies").iterdir()
    return copy


def test_a_copy_that_is_there_already_stays(monkeypatch):
    copied, copy_to = [], Location.copy_to
    monkeypatch.setattr(Location, "copy_to", lambda *ends: copied.append(ends[0].name) or copy_to(*ends))
    for _ in range(3):
        run("mapping", {"a": 3, "b": 4}, out="out")
    assert copied == ["ids.json"]

    kept_copy("out").write_text(json.dumps({"a": 4, "b": 3}))
    for pairs in {"a": 3, "b": 4}, {"a": 3, "c": 4}:
        run("mapping", pairs, out="out")
        assert json.loads(kept_copy("out").read_text()) == pairs


def test_a_baselines_copy_is_shared_only_if_identical():
    pairs = {"a": 3, "b": 4}
    run("mapping", pairs, out="monday", profile=True)
    run("mapping", pairs, out="tuesday", baseline="monday")
    assert kept_copy("monday").samefile(kept_copy("tuesday"))

    run("mapping", {"a": 4, "b": 3}, out="monday")
    assert json.loads(kept_copy("tuesday").read_text()) == pairs
    kept_copy("tuesday").write_text(json.dumps({"a": 4, "b": 3}))
    run("mapping", pairs, out="wednesday", baseline="tuesday")
    assert json.loads(kept_copy("wednesday").read_text()) == pairs
