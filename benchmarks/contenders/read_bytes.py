"""The floor for any reader: copy the files out of the page cache, and look at nothing."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.contenders import Job


def read(path: Path) -> None:
    buffer = bytearray(1 << 18)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def run(job: Job) -> None:
    with ThreadPoolExecutor(job.threads) as pool:
        list(pool.map(read, job.files))
