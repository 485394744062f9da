"""Peak memory of `datacheck validate` on two threads, where rows are far larger than their file suggests.

    python -m benchmarks.uneven [SCALE]

The first two cases have two files, so that both threads hold one. They must stay under 600 MB at any scale.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.tables import print_header, print_row

ROOT = Path(__file__).resolve().parents[1]
BAD = 99
PROGRAM = """
import atexit, benchmarks.child, datacheck.cli
atexit.register(lambda: print(benchmarks.child.peak_memory()))
datacheck.cli.main()
"""


def lists(lengths, values):
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), values)


def repeated_string(scale):
    ids = np.ones(round(300_000 * scale), np.int64)
    ids[-1] = BAD
    return {"x": ids, "text": pa.DictionaryArray.from_arrays(np.zeros(len(ids), np.int32), ["a" * 4_000])}


def sorted_lists(scale):
    """In pieces that share their memory."""
    short, long = (
        lists([length] * rows, np.arange(length * rows) % 10) for length, rows in ((1, 19_800), (50_000, 200))
    )
    pieces = round(10 * scale)
    return {"x": pa.chunked_array([short] * pieces + [long] * pieces + [lists([1], [BAD])])}


CASES = {
    "A repeated 4 kB string, one bad id": (repeated_string, 2),
    "Lists sorted by length": (sorted_lists, 2),
    "One list of 50 million, all bad": (lambda _: {"x": lists([50_000_000], np.full(50_000_000, BAD))}, 1),
    "2,000 columns by 2,000 rows, all bad": (lambda _: {f"x{at}": [BAD] * 2_000 for at in range(2_000)}, 1),
}


def peak_megabytes(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return f"{int(done.stdout.split()[-1]) / 1e6:,.0f}"


def main(scale):
    print_header(f"Peak memory in MB, at scale {scale:g}", ["Case", "Scan", "With --clean", "show"])
    for name, (make, files) in CASES.items():
        if files == 1 and scale != 1:
            continue
        with TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("data").mkdir()
            Path("schema.yaml").write_text('columns: {"x*": {vocabulary: {size: 10}}}')
            pq.write_table(
                pa.table(make(scale)), "data/0.parquet", store_schema=False, row_group_size=1 << 26
            )
            for number in range(1, files):
                shutil.copy("data/0.parquet", f"data/{number}.parquet")
            scan = (
                "validate",
                "data",
                "--schema",
                "schema.yaml",
                "--out",
                "out",
                "--max-bad",
                "100%",
                "--threads",
                "2",
            )
            print_row(
                [
                    name,
                    peak_megabytes(*scan),
                    peak_megabytes(*scan, "--clean", "clean"),
                    peak_megabytes("show", "out"),
                ]
            )
            os.chdir("/")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1)
