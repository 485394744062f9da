"""datacheck's Python call, on the CPU."""

import datacheck
from benchmarks.contenders import Job


def run(job: Job, **options: object) -> int:
    report = datacheck.validate(
        job.folder,
        job.schema,
        out=job.out,
        clean=job.clean,
        max_bad="100%",
        device="cpu",
        threads=job.threads,
        **options,
    )
    # With every row tolerated, a failure means that something was not scanned.
    report.raise_if_failed()
    return report.to_dict()["rows"]["bad"]
