"""`unique` beside Polars and DuckDB finding the same rows, and a flat `.bin` beside reading it.

    python -m benchmarks.keys [MILLIONS]

The keys are 200 million int64 in 20 snappy files, of which 1,000 repeat. Each contender runs once,
in a process of its own.
"""

import subprocess
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.child import peak_memory
from benchmarks.tables import megabytes, print_header, print_row, seconds

FILES, REPEATS = 20, 1_000


def write_keys(folder, count):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number in range(FILES):
        keys = np.arange(number, count, FILES, dtype=np.uint64) * np.uint64(
            0x9E3779B97F4A7C15
        )  # all distinct
        keys[-REPEATS // FILES :] = keys[: REPEATS // FILES]
        pq.write_table(
            pa.table({"key": keys.view(np.int64)}), folder / f"{number:02}.parquet", use_dictionary=False
        )


def with_datacheck(folder):
    import datacheck

    return datacheck.validate(folder, {"unique": "key"}).to_dict()["rows"]["bad"]


def with_polars(folder):
    import polars as pl

    rows = pl.scan_parquet(folder).with_row_index().filter(~pl.col("key").is_first_distinct())
    return len(rows.collect(engine="streaming"))


def with_duckdb(folder):
    import duckdb

    rows = f"read_parquet('{folder}/*.parquet', filename = true, file_row_number = true)"
    repeated = f"SELECT key FROM {rows} GROUP BY key HAVING count(*) > 1"
    is_later = "row_number() OVER (PARTITION BY key ORDER BY filename, file_row_number) > 1"
    return len(
        duckdb.sql(
            f"SELECT filename, file_row_number FROM {rows} WHERE key IN ({repeated}) QUALIFY {is_later}"
        ).fetchall()
    )


CONTENDERS = {"datacheck": with_datacheck, "Polars": with_polars, "DuckDB": with_duckdb}


def compare_keys(folder, count):
    write_keys(folder, count)
    print_header(f"{count:,} keys", ["Contender", "Whole process, s", "Peak, MB"])
    for name in CONTENDERS:
        started = time.perf_counter()
        command = [sys.executable, "-m", "benchmarks.keys", name, str(folder)]
        found, peak = map(
            int, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-2:]
        )
        if found != REPEATS:
            raise RuntimeError(f"{name} found {found} rows, but {REPEATS} were planted")
        print_row([name, seconds(time.perf_counter() - started), megabytes(peak)])


def compare_flat_file(file, count):
    import datacheck

    np.resize(np.random.default_rng(0).integers(0, 50_257, 1 << 20, np.uint16), count).tofile(file)
    schema = datacheck.Schema({"columns": {"ids": {"vocabulary": {"size": 50_257}}}})

    def read_in_pieces():
        buffer = bytearray(1 << 22)
        with file.open("rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass

    print_header(f"{count:,} uint16 ids in the page cache, best of three", ["Contender", "In process, s"])
    for name, work in {
        "datacheck": lambda: datacheck.validate(file, schema, dtype="uint16").raise_if_failed(),
        "np.fromfile": lambda: np.fromfile(file, np.uint16),
        "Reading into one buffer of 4 MiB": read_in_pieces,
    }.items():
        print_row([name, seconds(min(timeit.repeat(work, number=1, repeat=3)))])


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(f"\n{CONTENDERS[sys.argv[1]](Path(sys.argv[2]))}", peak_memory())
    else:
        millions = float(sys.argv[1]) if len(sys.argv) > 1 else 200
        with TemporaryDirectory() as scratch:
            compare_keys(Path(scratch), round(millions * 1e6))
            compare_flat_file(Path(scratch, "ids.bin"), round(millions * 2.5e6))
