"""The floor for a clean copy: the kernel copies the files, by reflink where it can."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from benchmarks.contenders import Job


def run(job: Job) -> None:
    job.clean.mkdir(parents=True)
    with ThreadPoolExecutor(job.threads) as pool:
        list(
            pool.map(lambda file: subprocess.check_call(["cp", "--reflink=auto", file, job.clean]), job.files)
        )
