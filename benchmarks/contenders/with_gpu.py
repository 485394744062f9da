"""datacheck's Python call, on every visible GPU."""

import datacheck
from benchmarks.contenders import Job


def run(job: Job) -> int:
    report = datacheck.validate(job.folder, job.schema, max_bad="100%", device="gpu", threads=job.threads)
    report.raise_if_failed()
    return report.to_dict()["rows"]["bad"]
