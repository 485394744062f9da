"""Data as users have it, beside streaming Polars that only counts the bad rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.datasets import Dataset
from benchmarks.ordinary import ids
from benchmarks.suites import Case
from benchmarks.suites.scan import count_values
from benchmarks.tables import Row, at_least, megabytes, seconds
from benchmarks.timing import Settings, Track

# Whole-process ratios to Polars. For criteo and sessions: clean, and one bad row in every row group.
CLEAN_TARGETS = {"criteo": 3.5, "sessions": 4}
DIRTY_TARGETS = {
    "criteo": {"uncompressed": 2.5, "snappy": 1.7},
    "sessions": {"uncompressed": 2.5, "snappy": 1.5},
}
BILLIONS = {"criteo": 1.6, "sessions": 1.2}  # of values
# With snappy, and one bad row in all.
SHAPE_TARGETS = {"strings": 3, "gated": 1.2, "struct": 1.5, "nested": 2, "delta": 1.5, "tokens": 1}
SMALL_FILES_TARGET = 1


def cases(settings: Settings) -> Iterator[Case]:
    def case(name: str, dataset: Dataset, target: float) -> Case:
        return Case(name, [dataset], partial(measure, target))

    for name, billions in BILLIONS.items():
        large = partial(Dataset.of, name, billions * settings.scale, pages=settings.pages)
        yield case(name, large(), CLEAN_TARGETS[name])
        for codec, target in DIRTY_TARGETS[name].items():
            yield case(f"{name}-dirty-{codec}", large(codec=codec, dirty="each"), target)
    usual = {"codec": "snappy", "dirty": "single", "pages": settings.pages}
    for name, target in SHAPE_TARGETS.items():
        yield case(name, Dataset.of(name, settings.scale, **usual), target)
    small_files = Dataset(ids(), settings.shrunk(10_000, least=2), group_rows=2_000, groups=1, **usual)
    yield case("small-files", small_files, SMALL_FILES_TARGET)
    yield case("small-files-some-dirty", replace(small_files, dirty="some"), SMALL_FILES_TARGET)
    yield Case("small-files-all-dirty", [replace(small_files, dirty="each")], measure_beside_writing)


def measure(target: float, settings: Settings, dataset: Dataset) -> dict[str, Row]:
    track = Track(dataset, settings, peers_only_count=True)
    timings = track.race("datacheck", ["Polars"])
    ours, peer = timings["datacheck"], timings["Polars"]
    row = {
        "Values, millions": f"{count_values(track.data) / 1e6:,.0f}",
        "Bad rows": f"{track.data.bad:,}",
        "datacheck, s": seconds(ours.whole_process),
        "Polars, s": seconds(peer.whole_process),
        "Whole process": at_least(peer.whole_process / ours.whole_process, target),
        "In process": f"{peer.in_process / ours.in_process:.2f}x",
        "Peak, MB": megabytes(ours.peak_bytes),
    }
    return {"Ordinary data: speed as a multiple of Polars', which only counts the bad rows": row}


def measure_beside_writing(settings: Settings, dataset: Dataset) -> dict[str, Row]:
    track = Track(dataset, settings, peers_only_count=True)
    ours, peer, floor = (track.run(name).whole_process for name in ("datacheck", "Polars", "write rows"))
    row = {
        "datacheck, s": seconds(ours),
        "Polars, s": seconds(peer),
        "Only writing a row for each file, s": seconds(floor),
        "Whole process": at_least(peer / ours, SMALL_FILES_TARGET),
    }
    return {"A bad row in every small file, in single runs": row}
