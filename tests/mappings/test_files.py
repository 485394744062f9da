from pathlib import Path

import numpy as np
import pytest

import datacheck
from tests.core.helpers import codes, counts, write
from tests.mappings.support import RESERVED, encoded, save

COLUMNS = {"raw": "name", "id": "code"}


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("m.json", '{"7": 3, "é": 2}', {}),
        ("m.JSON", '\ufeff{"7": 3.0, "é": 2, "7": 3}\r\n', {}),
        ("m.json", '["é", 7]', {"first": 2}),
        ("m.json", '[{"name": "é", "code": 2}, {"name": 7, "code": 3}]', COLUMNS),
        ("m.json", '{"name": {"0": "é", "1": 7}, "code": {"1": 3, "0": 2}}', COLUMNS),
        ("m.json", '{"raw": ["é", "7"], "id": [2, 3]}', {}),
        ("m.txt", "\ufeffé \r\n7\r\n\r\n", {"first": 2}),
        ("m.csv", "raw,id\né,2\n7,3\n", {}),
        ("m.csv", 'Items\r\n\r\n;code;name\r\n0;3.0;"7"\r\n1; 2;é\r\n;;\r\n', COLUMNS),
        ("m.tsv", "name\tcode\né\t2\n7\t3", COLUMNS),
        ("m.parquet", {"code": [3.0, 2.0], "name": ["7", "é"]}, COLUMNS),
        ("m.npy", np.array(["é", "7"]), {"first": 2}),
    ],
)
def test_every_form_means_the_same(name, content, keys):
    if isinstance(content, str):
        Path(name).write_bytes(content.encode())
    else:
        (write if isinstance(content, dict) else np.save)(name, content)
    write("data/a.parquet", {"name": ["é", "7", "7", "new", "é", "7"], "x": [2, 3, 3, 1, 3, 4]})
    vocabulary = {"mapping": name, "reserved": RESERVED, **keys}
    report = datacheck.validate("data", encoded(vocabulary), profile=True)
    assert counts(report) == {("x", "wrong_id"): 1, ("x", "out_of_vocabulary"): 1} and not report.findings
    assert {each.id: each.raw for each in report.profile["x"].top} == {1: None, 2: "é", 3: "7", 4: None}
    assert (report.profile["x"].shares.unseen, report.profile["x"].shares.null) == (1 / 6, None)


@pytest.mark.parametrize(
    ("name", "content", "keys", "cause"),
    [
        ("m.json", '{"a": 0, "a": 1}', {}, "gives 'a' two ids, 0 and 1"),
        ("m.json", '{"0": "a"}', {}, "raw values are the keys"),
        ("m.json", '{"a": 1.5}', {}, "no integer"),
        ("m.json", '{"a": true}', {}, "no integer"),
        ("m.json", '{"a": 0}', {"first": 1}, "drop `first`"),
        ("m.json", '{"name": ["a"], "code": [1]}', {}, "Name two of them"),
        ("m.json", '{"raw": ["a", "b"], "id": [1]}', {}, "same rows"),
        ("m.pkl", "a", COLUMNS, "pickle can run code"),
        ("m.csv.gz", "a", COLUMNS, "compressed"),
        ("m.json", "{}", {}, "no raw values"),
        ("m.json", '{"a": 0,', {}, "line 1"),
        ("m.txt", "a\nb\na\n", {}, "two ids, 0 and 2"),
        ("m.txt", "a\n\nb\n", {}, "line 2 is blank"),
        ("m.csv", "name,code\na,\n", COLUMNS, "the id of 'a' is missing"),
        ("m.csv", "name,code\na,1\n", {}, "`raw` and `id`"),
        ("m.csv", "", {}, "no raw values"),
        ("m.txt", "\n", {}, "no raw values"),
    ],
)
def test_a_contradictory_file_is_refused(name, content, keys, cause):
    Path(name).write_text(content)
    with pytest.raises(datacheck.SchemaError, match=f"{name}.*{cause}"):
        datacheck.lint({"columns": {"x": {"vocabulary": {"mapping": name, **keys}}}})


@pytest.mark.parametrize(
    ("pairs", "warns"),
    [
        ({"a": 2, "b": 2}, True),
        ({"a": 0}, True),
        ({"<pad>": 0, "[UNK]": 1, "a": 2}, False),
        ({"a": 1, "b": 1}, False),
    ],
)
def test_an_id_with_two_meanings(pairs, warns):
    save(pairs)
    report = datacheck.lint(encoded())
    assert report.ok and codes(report) == ["duplicate_member"] * warns


def test_the_share_of_unseen_ids():
    write("data/a.parquet", {"name": ["a", "new"], "x": [2, 1]})
    save({"a": 2})
    for most, found in ("50%", []), ("49%", ["gate_failed"]):
        assert codes(datacheck.validate("data", encoded(share={"of": "unseen", "max": most}))) == found
    with pytest.raises(datacheck.SchemaError, match="reserved"):
        datacheck.lint(encoded({"mapping": "ids.json"}, share={"of": "unseen", "max": "1%"}))


def test_encodes_needs_a_mapping():
    with pytest.raises(datacheck.SchemaError, match="needs a `mapping`"):
        datacheck.lint(encoded({"size": 3}))
    assert datacheck.lint({"extends": "auto", "columns": {"x": {"encodes": "name"}}}).ok
