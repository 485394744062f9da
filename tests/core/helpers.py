"""Writing small data sets, and reading back what a run left."""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ID_BELOW_10 = {"columns": {"x": {"vocabulary": {"size": 10}}}}


def write(path, table, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def read(path):
    return pq.ParquetFile(path).read()


def quarantined(out):
    return [
        row for file in sorted(Path(out).glob("quarantine/**/*.parquet")) for row in read(file).to_pylist()
    ]


def reasons(rows):
    return [(row["_row"], v["column"], v["rule"], v["position"]) for row in rows for v in row["_violations"]]


def findings(report):
    return [(each["code"], each["file"], each["column"]) for each in report.to_dict()["findings"]]


def codes(report):
    return sorted({each["code"] for each in report.to_dict()["findings"]})


def counts(report):
    return {(each["column"], each["rule"]): each["rows"] for each in report.to_dict()["violations"]}


def without_run(report):
    return {key: value for key, value in report.to_dict().items() if key != "run"}


def snapshot(folder):
    """The content of each file that a reader would see."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and ".datacheck" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def command(*arguments, **options):
    line = [sys.executable, "-m", "datacheck", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, timeout=120, **options)


def as_dict(found):
    assert len({entry[:3] for entry in found}) == len(found), "one entry for each column and rule"
    return {entry[:3]: entry[3] for entry in found}
