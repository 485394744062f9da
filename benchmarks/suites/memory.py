"""Peak memory on two threads is small, and stays level when the data grows tenfold."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.datasets import Dataset
from benchmarks.suites import Case
from benchmarks.tables import Row, at_most, megabytes, verdict
from benchmarks.timing import Settings, Track
from benchmarks.workloads import Workload, criteo, sessions

LEVEL = 1.25
CEILING_BYTES = 2_000_000_000


def cases(settings: Settings) -> Iterator[Case]:
    def tenfold(workload: Workload, files: int, **changes: object) -> list[Dataset]:
        small = Dataset(workload, files, settings.shrunk(workload.group_rows), pages=settings.pages)
        return [replace(small, **changes), replace(small, files=10 * files, **changes)]

    yield Case("criteo", tenfold(criteo(), 2), measure)
    yield Case("criteo-screen-off", tenfold(criteo(), 2), partial(measure, contender="screen off"))
    yield Case("sessions", tenfold(sessions(), 5), measure)

    # With a few bad rows, so that the row group has to be decoded.
    rows = settings.shrunk(1_000_000)
    huge = [Dataset(criteo(), 1, n, groups=1, dirty="all", pages=settings.pages) for n in (rows, 10 * rows)]
    yield Case("one-huge-row-group", huge, measure)
    ruined = tenfold(criteo(), 2, group_rows=settings.shrunk(250_000), groups=1, dirty="rows")
    yield Case("every-row-bad", ruined, measure)
    yield Case("clean-copy", tenfold(criteo(), 2, groups=1, dirty="all"), partial(measure, clean=True))


def measure(
    settings: Settings, small: Dataset, large: Dataset, *, contender: str = "datacheck", clean: bool = False
) -> dict[str, Row]:
    two_threads = replace(settings, threads=2)
    before, after = (Track(d, two_threads, clean=clean).run(contender).peak_bytes for d in (small, large))
    row = {
        "Rows": f"{large.rows:,}",
        "A tenth, MB": megabytes(before),
        "All, MB": f"{megabytes(after)} (under {megabytes(CEILING_BYTES)}, {verdict(after < CEILING_BYTES)})",
        "Growth": at_most(after / before, LEVEL),
    }
    return {"Peak memory on 2 threads": row}
