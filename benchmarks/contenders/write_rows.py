"""The floor for a quarantine: write and sync a file of one row for each input, and check nothing."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.contenders import Job


def run(job: Job) -> None:
    job.out.mkdir(parents=True)
    row = pq.ParquetFile(job.files[0]).read().slice(0, 1)

    def write(source: Path) -> None:
        with (job.out / source.name).open("wb") as file:
            pq.write_table(row, file, use_dictionary=False)
            file.flush()
            os.fsync(file.fileno())

    with ThreadPoolExecutor(job.threads) as pool:
        list(pool.map(write, job.files))
