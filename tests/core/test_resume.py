import os
from pathlib import Path

import pytest

import datacheck
from tests.core.helpers import ID_BELOW_10, quarantined, snapshot, without_run, write

SCHEMA = {
    "columns": {"x": {"vocabulary": {"file": "ids.txt"}, "mean": {"min": 1}}, "f": {}},
    "max_bad": "90%",
}


@pytest.fixture(autouse=True)
def data(here):
    Path("ids.txt").write_text("1\n2\n5\n")
    write("data/a.parquet", {"x": [1, 2], "f": [0.0, 0.0]}, compression="none", write_statistics=False)
    write("data/b.parquet", {"x": [1, 2**62 + 1, 2], "f": [0.0, 0.0, float("-inf")]})


def resumed_files(schema=SCHEMA, **options):
    """Run with `resume`, and require all that a fresh run would give."""
    options = {"out": "out", "clean": "clean"} | options
    report = datacheck.validate("data", schema, resume=True, **options)
    fresh = datacheck.validate("data", schema, out="fresh", clean=options["clean"] and "fresh-clean")
    assert without_run(report) == without_run(fresh)
    assert repr(quarantined(options["out"])) == repr(quarantined("fresh"))
    assert snapshot("clean") == snapshot("fresh-clean")
    return report.to_dict()["run"]["resumed_files"]


def test_only_new_parts_are_scanned_and_copied():
    assert resumed_files() == 0
    copied = Path("clean/b.parquet").stat()
    write("data/c.parquet", {"x": [5, 5, 7], "f": [0.0] * 3})
    assert resumed_files() == 2
    Path("data/a.parquet").unlink()
    assert resumed_files() == 2
    assert Path("clean/b.parquet").stat().st_ino == copied.st_ino
    assert len(list(Path("out/.datacheck/state").glob("*.json"))) == 2


def test_a_file_rewritten_with_its_old_size_time_and_footer_is_scanned_again():
    resumed_files()
    before = Path("data/a.parquet").stat()
    write("data/a.parquet", {"x": [1, 3], "f": [0.0, 0.0]}, compression="none", write_statistics=False)
    os.utime("data/a.parquet", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert resumed_files() == 1


def test_whatever_a_result_depends_on_outdates_it(monkeypatch):
    resumed_files()
    assert resumed_files(SCHEMA | {"max_bad": "95%"}) == 2
    Path("ids.txt").write_text("1\n2\n6\n")
    assert resumed_files() == 0
    assert resumed_files(SCHEMA | {"checks": {"c": "x < 2"}}) == 0
    resumed_files()
    monkeypatch.setattr("datacheck.run.resume.__version__", "later")
    assert resumed_files() == 0


@pytest.mark.parametrize(
    "pattern",
    ["out/.datacheck/state/*.json", "out/.datacheck/state/*.rows", "clean/*.parquet", "out/quarantine/*"],
)
def test_damaged_state_or_output_is_made_again(pattern):
    resumed_files()
    for file in Path().glob(pattern):
        file.write_text("{")
    resumed_files()


def test_state_elsewhere_serves_a_new_output_folder_each_day():
    assert resumed_files(out="monday", state="state", clean=None) == 0
    assert resumed_files(out="tuesday", state="state", clean=None) == 2


def test_the_vocabulary_of_an_overridden_pattern_counts_too():
    schema = {
        "columns": {"*": {"vocabulary": {"file": "ids.txt"}}, "f": {"vocabulary": None}},
        "max_bad": "90%",
    }
    resumed_files(schema)
    Path("ids.txt").write_text("2\n")
    assert resumed_files(schema) == 0


@pytest.mark.parametrize(
    ("pattern", "old", "new"), [("*.rows", b"PAR1", b"0000"), ("*.json", b'"bad":1', b'"bad":0')]
)
def test_state_that_is_damaged_but_of_the_right_size_is_scanned_again(pattern, old, new):
    write("damaged/a.parquet", {"x": [1, 10]})
    options = {"out": "damaged-out", "resume": True}
    first = datacheck.validate("damaged", ID_BELOW_10, **options)
    [file] = Path("damaged-out/.datacheck/state").glob(pattern)
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))
    for resumed in 0, 1:
        report = datacheck.validate("damaged", ID_BELOW_10, **options)
        assert (without_run(report), report.to_dict()["run"]["resumed_files"]) == (
            without_run(first),
            resumed,
        )
