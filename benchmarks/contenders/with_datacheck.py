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
    result = report.to_dict()
    if options.get("profile") and not result.get("profile"):
        raise RuntimeError("the report holds no profile")
    return result["rows"]["bad"]
