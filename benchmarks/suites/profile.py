"""What `--profile` costs, as a multiple of decoding the same files and doing nothing else."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks.datasets import Dataset
from benchmarks.suites import Case
from benchmarks.tables import Row, at_most, megabytes, seconds
from benchmarks.timing import Settings, Track
from benchmarks.workloads import Rows, Workload, skewed_ids

_USERS = 1_000_000


def cases(settings: Settings) -> Iterator[Case]:
    for workload in ("criteo", "sessions", "strings"):
        dataset = Dataset.of(workload, settings.scale / 5, pages=settings.pages)
        yield Case(workload, [dataset], measure)
    yield Case("user-names", [replace(dataset, workload=_with_user_names(dataset.workload))], measure)


def _with_user_names(strings: Workload) -> Workload:
    """Two columns of strings with a million members, too many for a Parquet dictionary."""

    def names() -> pa.Array:
        return pa.array([f"user-{number}" for number in range(_USERS)])

    def generate(rng: np.random.Generator, rows: int, faults: list[Rows]) -> pa.Table:
        members = names()
        return pa.table({name: members.take(skewed_ids(rng, _USERS, rows)) for name in ("f0", "f1")})

    files = {"names.parquet": lambda: pa.table({"name": names()})}
    return replace(strings, name="strings-users", generate=generate, vocabulary_files=files)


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
