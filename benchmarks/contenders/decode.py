"""The floor for whatever decodes with pyarrow: make the arrays, a file to a thread, and check nothing."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.contenders import Job


def decode(path: Path) -> None:
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for _ in file.iter_batches(use_threads=False):
            pass


def run(job: Job) -> None:
    with ThreadPoolExecutor(job.threads) as pool:
        list(pool.map(decode, job.files))
