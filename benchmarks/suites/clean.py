"""The clean copy beside Polars filtering and rewriting, and a resumed run beside the first."""

from collections.abc import Iterator
from functools import partial

from benchmarks.datasets import Dataset
from benchmarks.suites import Case
from benchmarks.tables import Row, at_least, seconds, verdict
from benchmarks.timing import Settings, Track
from benchmarks.workloads import criteo

RESUMED_SHARE = 0.05


def cases(settings: Settings) -> Iterator[Case]:
    twenty_files = partial(Dataset, criteo(), 20, settings.shrunk(500_000), groups=1, pages=settings.pages)
    yield Case("some-files-uncompressed", [twenty_files(dirty="some")], partial(measure_copy, 5))
    for codec in ("uncompressed", "snappy"):
        yield Case(f"all-files-{codec}", [twenty_files(codec=codec, dirty="all")], partial(measure_copy, 1))
    ten_groups = Dataset(
        criteo(), 10, settings.shrunk(100_000), groups=10, dirty="first", pages=settings.pages
    )
    yield Case("one-group-a-file", [ten_groups], partial(measure_copy, 3))
    yield Case("resume-scan", [Dataset.of("criteo", settings.scale, pages=settings.pages)], measure_resume)
    yield Case("resume-copy", [twenty_files(dirty="some")], partial(measure_resume, clean=True))


def measure_copy(target: float, settings: Settings, dataset: Dataset) -> dict[str, Row]:
    timings = Track(dataset, settings, clean=True).race("datacheck", ["Polars"], once=["copy files"])
    ours, peer = timings["datacheck"], timings["Polars"]
    row = {
        "Rows": f"{dataset.rows:,}",
        "datacheck, s": seconds(ours.in_process),
        "Polars, s": seconds(peer.in_process),
        "cp alone, s": seconds(timings["copy files"].in_process),
        "In process": at_least(peer.in_process / ours.in_process, target),
        "Whole process": at_least(peer.whole_process / ours.whole_process, target),
    }
    return {"Clean copy of criteo, with bad rows in some files, in all, or in one row group of ten": row}


def measure_resume(settings: Settings, dataset: Dataset, *, clean: bool = False) -> dict[str, Row]:
    track = Track(dataset, settings, clean=clean)
    first = track.run("resume", keep_output=True).in_process
    left = reversed(range(settings.repeat))
    resumed = min(track.run("resume", keep_output=more > 0).in_process for more in left)
    share = resumed / first
    row = {
        "First run, s": seconds(first),
        "Resumed, s": seconds(resumed),
        "Share": f"{share:.1%} (under {RESUMED_SHARE:.0%}, {verdict(share < RESUMED_SHARE)})",
    }
    return {"Resuming with nothing new, in process": row}
