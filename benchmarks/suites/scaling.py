"""Time grows in step with the number of files and of columns, and start-up is quick."""

from collections.abc import Iterator

from benchmarks.datasets import Dataset
from benchmarks.ordinary import ids
from benchmarks.suites import Case
from benchmarks.tables import Row, at_most, seconds, verdict
from benchmarks.timing import Settings, Track, run_python
from benchmarks.workloads import criteo, wide

IN_STEP = 12
"""How many times as long ten times the work may take."""
HELP_SECONDS = 0.3
START = 1.4
"""How many times as long as importing NumPy and pyarrow a run over one row may take."""


def cases(settings: Settings) -> Iterator[Case]:
    files, columns, pages = settings.shrunk(1_000, least=2), settings.shrunk(200, least=2), settings.pages
    small_files = [Dataset(criteo(), n, group_rows=200, groups=1, pages=pages) for n in (files, 10 * files)]
    one_file = [Dataset(wide(n), 1, settings.shrunk(25_000), pages=pages) for n in (columns, 10 * columns)]
    yield Case("small-files", small_files, measure_growth)
    yield Case("wide-file", one_file, measure_growth)
    one_row = Dataset(ids(), 1, group_rows=1, groups=1)
    yield Case("one-row", [one_row], measure_start)
    yield Case("help", [], measure_help)


def measure_growth(settings: Settings, tenth: Dataset, whole: Dataset) -> dict[str, Row]:
    tracks = Track(tenth, settings), Track(whole, settings)
    rounds = [[track.run("datacheck").in_process for track in tracks] for _ in range(settings.repeat)]
    short, long = map(min, zip(*rounds, strict=True))
    row = {
        "Files": f"{whole.files:,}",
        "Columns": f"{len(whole.workload.row_group(1).columns):,}",
        "Rows in a file": f"{whole.groups * whole.group_rows:,}",
        "A tenth, s": seconds(short),
        "All, s": seconds(long),
        "Growth": at_most(long / short, IN_STEP),
    }
    return {"Scaling: ten times the files or columns, in process": row}


def measure_start(settings: Settings, dataset: Dataset) -> dict[str, Row]:
    data, out = dataset.build(settings.data), settings.data.absolute() / "one-row"
    paths = str(data.folder), str(data.schema), str(out)
    programs = {
        "Imports": ["-c", "import numpy, pyarrow.parquet"],
        "Command": ["-m", "datacheck", "validate", paths[0], "--schema", paths[1], "--out", paths[2]],
        "Call": ["-c", "import datacheck; datacheck.validate({!r}, {!r}, out={!r})".format(*paths)],
    }
    rounds = [
        [run_python(*program, threads=settings.threads)[0] for program in programs.values()]
        for _ in range(3 * settings.repeat)
    ]
    imports, command, call = map(min, zip(*rounds, strict=True))
    row = {
        "import numpy, pyarrow.parquet, s": seconds(imports),
        "The command": at_most(command / imports, START),
        "The call": at_most(call / imports, START),
    }
    return {"Start-up: a file of one row, whole process": row}


def measure_help(settings: Settings) -> dict[str, Row]:
    best = min(run_python("-m", "datacheck", "--help", threads=settings.threads)[0] for _ in range(5))
    return {
        "Start-up": {"Seconds": f"{seconds(best)} (under {HELP_SECONDS}, {verdict(best < HELP_SECONDS)})"}
    }
