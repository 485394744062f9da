"""`lint` and `import`, and the ways to name a trainer."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import datacheck
from tests.support import ROOT, need_module, shared_data
from tests.trainers.support import bad, check, command, errors, imported, is_clean, lint, said, saved

EXAMPLES = sorted((ROOT / "schemas").glob("*/*.yaml"))
TORCH7 = {"kind": "torch7", "tables": {"x": {"size": 5}}}


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_an_imported_example_means_the_same(file):
    report, copy = lint(file), imported(file)
    assert is_clean(report) or file.parent.name == "crashes"
    assert errors(lint(copy)) == errors(report)
    document = yaml.safe_load(copy.read_text())
    assert "config" not in document["model"]
    assert yaml.safe_load(imported(copy.rename("again.yaml")).read_text()) == document


def test_exit_status_and_no_heavy_import():
    script = (
        "import atexit, sys; from datacheck.cli import main;"
        "atexit.register(lambda: print({'torch', 'polars', 'pandas'} & sys.modules.keys())); main()"
    )
    for file, status, start in (
        (ROOT / "schemas/crashes/dlrm-830.yaml", 1, "FAILED"),
        ("gone.yaml", 2, "set()"),
    ):
        done = subprocess.run([sys.executable, "-c", script, "lint", file], capture_output=True, text=True)
        assert (done.returncode, done.stdout[: len(start)], done.stdout[-6:]) == (status, start, "set()\n")


def test_lint_of_our_own_keys():
    columns = {"x": {"vocabulary": {"size": 300}, "cast_to": "int8", "padding": {"id": -1}}}
    assert errors(lint({"columns": columns})) == ["dtype_too_narrow", "padding_outside_vocabulary"]
    assert errors(lint({"columns": columns, "warn": ["dtype_too_narrow"]})) == ["padding_outside_vocabulary"]
    with pytest.raises(datacheck.UsageError, match="declares no column"):
        lint({"version": 1})


def test_extends_auto_is_linted_and_imported_without_its_base():
    columns = {
        "user": {"share": {"of": "unseen", "max": "5%"}, "cast_to": "int16"},
        "history": {
            "allow": [-1],
            "padding": {"id": -1},
            "repair": {"out_of_vocabulary": 2, "too_long": "keep_last"},
        },
        "count": {"vocabulary": None},
        "gone": None,
    }
    schema = {"version": 1, "extends": "auto", "columns": columns}
    assert errors(lint(schema)) == []
    assert yaml.safe_load(imported(schema).read_text()) == schema
    columns["x"] = {"padding": {"id": 0}}
    assert errors(lint(schema, TORCH7)) == ["padding_outside_vocabulary"]
    columns["x"] = {"vocabulary": {"size": 300}, "cast_to": "int8"}
    assert errors(lint(schema)) == ["dtype_too_narrow"]
    columns["x"] = {"length": {"min": 3, "max": 2}}
    with pytest.raises(datacheck.SchemaError, match="above max"):
        lint(schema)


@pytest.mark.parametrize("name", ["movielens-pad-ignored", "criteo-single-table", "yoochoose-sequences"])
def test_an_imported_merlin_schema_gives_the_same_verdict(name):
    folder = shared_data(f"nvtabular/{name}/train")
    copy = imported(folder / "schema.pbtxt")
    assert errors(lint(folder)) == []
    assert bad(check(folder, schema=copy)) == bad(check(folder))
    assert "# LEFT OUT: Categorify" in copy.read_text()


def test_a_pandera_schema():
    need_module("pandera")
    Path("pandera.yaml").write_text(
        "schema_type: dataframe\nstrict: true\ncolumns:\n  x:\n    dtype: int64\n    checks: {less_than: 5}\n"
    )
    assert errors(lint("pandera.yaml")) == []
    copy = imported("pandera.yaml")
    assert bad(check({"x": [4, 5]}, schema=copy)) == {("x", "out_of_range"): [1]}
    assert "LEFT OUT" in copy.read_text()


def test_names_stay_text():
    name = "a\n\x1b[2Jversion: 2"
    model = {"model": {"kind": "pytorch", "tables": {name: {"num_embeddings": 3, "padding_idx": 3}}}}
    assert "\x1b" not in command("lint", saved(model)).stdout + imported(model).read_text()
    assert errors(lint("imported.yaml")) == ["padding_outside_vocabulary"]


def test_a_config_is_found_from_its_schema_and_can_be_extended():
    Path("job").mkdir()
    saved({"_c1": 4}, "job/model_size.json")
    for schema in {"model": {"config": "model_size.json"}}, {"extends": "model_size.json", "max_bad": 0}:
        report = check({"_c1": [4, 5]}, schema=saved(schema, "job/schema.json"))
        assert bad(report) == {("_c1", "out_of_vocabulary"): [1]}


def test_keys_that_contradict_the_model_file_are_reported():
    config = saved({"model_type": "gpt2", "vocab_size": 10}, "config.json")
    report = lint({"model": {"vocab_size": 12}}, config)
    assert all(fact in said(report, "warning") for fact in ("10", "12", "config.json", "declaration.json"))
    assert is_clean(lint({"model": {"config": "config.json", "vocab_size": 12}}))


@pytest.mark.parametrize(
    ("keys", "model", "message"),
    [
        ({"kind": "dlmr"}, None, "Did you mean 'dlrm'"),
        ({"embedding_dim": 64}, None, "give a `config` or a `kind`"),
        ({"kind": "dlrm", "embeding_dim": 64}, None, "declaration.json: model: .*'embedding_dim'"),
        ({"kind": "dlrm", "embedding_dim": 0}, None, "model.embedding_dim: expected 1 or more"),
        ({"kind": "dlrm"}, TORCH7, "Give one trainer"),
        ({"kind": "dlrm"}, {"columns": {}}, "model.json is no trainer's configuration"),
        ({"config": "gone.json"}, None, "gone.json"),
        ({"config": "."}, None, "is a folder"),
    ],
)
def test_mistakes(keys, model, message):
    with pytest.raises(datacheck.UsageError, match=message):
        lint({"model": keys}, model)


def test_a_warning_alone_does_not_make_data_pass():
    with pytest.raises(datacheck.UsageError, match="nothing could be checked"):
        check({"x": [1]}, {"kind": "dlrm", "embedding_dim": 256})
