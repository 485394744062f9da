"""The whole scan beside every peer."""

from collections.abc import Iterator
from functools import partial

import pyarrow.parquet as pq

from benchmarks.datasets import CODECS, Built, Dataset
from benchmarks.suites import Case
from benchmarks.tables import Row, at_least, megabytes, seconds
from benchmarks.timing import FLOORS, Settings, Track

# Ratios to the fastest peer: whole process, in process.
CLEAN_TARGETS = {"uncompressed": (2.5, 4), "snappy": (1.8, 2), "zstd": (1.2, 1.5)}
ALL_DIRTY_TARGETS = {"uncompressed": (1, 3), "snappy": (1, 2), "zstd": (1, 1.2)}
DIRTY_TARGETS = {"one": (2, 3), "percent": (1, 1), "tenth": (1, 1)}
OTHER_TARGETS = {"bags": (1.5, 1.5), "hashed": (2, 2)}


def cases(settings: Settings) -> Iterator[Case]:
    def case(name: str, workload: str, targets: tuple[float, float], **changes: str) -> Case:
        dataset = Dataset.of(workload, settings.scale, pages=settings.pages, **changes)
        return Case(name, [dataset], partial(measure, targets))

    for workload in ("criteo", "sessions"):
        for dirty, targets in DIRTY_TARGETS.items():
            yield case(f"{workload}-{dirty}-dirty", workload, targets, dirty=dirty)
        for codec in CODECS:
            suffix = "" if codec == "uncompressed" else f"-{codec}"
            yield case(
                f"{workload}-all-dirty{suffix}", workload, ALL_DIRTY_TARGETS[codec], codec=codec, dirty="all"
            )
            yield case(f"{workload}-{codec}", workload, CLEAN_TARGETS[codec], codec=codec)
    for workload, targets in OTHER_TARGETS.items():
        yield case(workload, workload, targets)


def count_values(data: Built) -> int:
    footers = map(pq.read_metadata, data.files)
    groups = [footer.row_group(number) for footer in footers for number in range(footer.num_row_groups)]
    return sum(group.column(number).num_values for group in groups for number in range(group.num_columns))


def measure(targets: tuple[float, float], settings: Settings, dataset: Dataset) -> dict[str, Row]:
    track = Track(dataset, settings)
    context = ("screen off", *FLOORS) if dataset.dirty == "clean" else ()
    timings = track.race("datacheck", settings.peers, once=("command", *context))
    ours, command = timings["datacheck"], timings["command"]
    fastest = min(settings.peers, key=lambda peer: timings[peer].in_process)
    peer_whole = min(timings[peer].whole_process for peer in settings.peers)
    size = {
        "Values, millions": f"{count_values(track.data) / 1e6:,.0f}",
        "MB": megabytes(sum(file.stat().st_size for file in track.data.files)),
        "Bad rows": f"{track.data.bad:,}",
    }
    return {
        "Scan: speed as a multiple of the fastest peer's": {
            **size,
            "Fastest peer": fastest,
            "In process": at_least(timings[fastest].in_process / ours.in_process, targets[1]),
            "Whole process": at_least(peer_whole / ours.whole_process, targets[0]),
            "As a command": f"{peer_whole / command.whole_process:.2f}x",
        },
        "Scan: seconds in process": {n: seconds(t.in_process) for n, t in timings.items() if n != "command"},
        "Scan: seconds, whole process": {n: seconds(t.whole_process) for n, t in timings.items()},
        "Scan: peak memory, MB": {n: megabytes(t.peak_bytes) for n, t in timings.items() if n not in FLOORS},
    }
