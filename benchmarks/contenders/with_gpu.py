"""datacheck's Python call, on every visible GPU."""

import datacheck
from benchmarks.contenders import Job
from datacheck.memory import threads_to_feed_a_gpu


def run(job: Job) -> int:
    threads = threads_to_feed_a_gpu(job.threads)  # its default on that many cores
    report = datacheck.validate(
        job.folder, job.schema, out=job.out, max_bad="100%", device="gpu", threads=threads
    )
    report.raise_if_failed()
    return report.to_dict()["rows"]["bad"]
