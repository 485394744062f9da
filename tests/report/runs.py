"""Small runs, and documents of runs too large to make in a test."""

import sys
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datacheck
from datacheck.cli import main

IDS = {"id": {"vocabulary": {"size": 10}}}
ODD_TEXT = "<script>document.title=1</script>'\"&[red]\x1b[2J\u202e\n"


def run(files, columns=IDS, out="out", schema=None, **options):
    """In the working directory. `files` has a table, or its columns, for each path."""
    for path, table in files.items():
        file = Path(f"{out}-data", path)
        file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), file)
    return datacheck.validate(f"{out}-data", {"columns": columns, **(schema or {})}, out=out, **options)


def command(capsys, *arguments):
    """The exit status, standard output and standard error."""
    argv = ["datacheck", *arguments]
    with (
        patch.object(sys, "argv", argv),
        patch("datacheck.cli.process.stop_on_signals"),
        pytest.raises(SystemExit) as exit,
    ):
        main()
    return exit.value.code, *capsys.readouterr()


def odd_run(**options):
    """Odd text as a file's name, a column's name, a value, and in a finding."""
    columns = {ODD_TEXT.replace("[red]", ""): {"vocabulary": {"values": ["a"]}}}
    table = {next(iter(columns)): [["a", ODD_TEXT]] * 3, ODD_TEXT: [ODD_TEXT] * 3}
    files = {ODD_TEXT.replace("/", "") + ".parquet": table}
    return run(files, columns | {"<b>gone</b>": {}}, **options)


def enlarged(document, *, columns, files, text):
    """The document with its first column and file many times over, each with a cause of its own."""
    names = [f"{''.join(chr(97 + int(digit)) for digit in str(at))}{text}" for at in range(columns)]
    violation, column = document["violations"][0], document["violations"][0]["column"]
    example = {"file": text, "row": 1, "position": 6, "value": text}
    evidence = {"examples": [example] * 5, "excerpts": [{"from": 0, "elements": [text] * 13}] * 5}
    finding = {"code": "missing_column", "severity": "error", "file": text}
    return document | {
        "rows": {"total": 10**9, "bad": 10**6, "repaired": 0},
        "violations": [
            violation | evidence | {"column": name, "hint": name, "cause": name} for name in names
        ],
        "findings": [finding | {"column": name, "message": name, "cause": name} for name in names],
        "files": [{"path": f"{at}{text}", "rows": 10**4, "bad": at % 7} for at in range(files)],
        **{
            key: dict.fromkeys(names, document[key][column]) for key in ("columns", "vocabularies", "profile")
        },
    }
