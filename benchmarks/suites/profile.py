"""What `--profile` costs, as a multiple of decoding the same files and doing nothing else."""

from collections.abc import Iterator

from benchmarks.datasets import Dataset
from benchmarks.suites import Case
from benchmarks.tables import Row, at_most, megabytes, seconds
from benchmarks.timing import Settings, Track


def cases(settings: Settings) -> Iterator[Case]:
    for workload in ("criteo", "sessions"):
        yield Case(workload, [Dataset.of(workload, settings.scale / 5, pages=settings.pages)], measure)


def measure(settings: Settings, dataset: Dataset) -> dict[str, Row]:
    timings = Track(dataset, settings).race("profile", ["decode"])
    profile, decode = timings["profile"], timings["decode"]
    row = {
        "Rows": f"{dataset.rows:,}",
        "Profile, s": seconds(profile.in_process),
        "pyarrow decoding, s": seconds(decode.in_process),
        "Cost": at_most(profile.in_process / decode.in_process, 2),
        "Peak memory, MB": megabytes(profile.peak_bytes),
    }
    return {"Profiling, in process": row}
