"""How often `--baseline` warns of a sound day, and how often of a planted fault.

    python -m benchmarks.drift --rows 2000 20000 --seeds 100 101 102 103 104 --every 10
    python -m benchmarks.drift --rows 20000 --seeds 100 --every 10 --evidently PYTHON

PYTHON is that of an environment with Evidently, pyarrow and pandas 2.
"""

import argparse
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

import datacheck
from benchmarks.days import Shop
from datacheck.run.baselines import drift_from, load_baselines

WEEK, JUDGED_DAYS = 7, 30
BASELINES = 1, 3, 7


class Trial(NamedTuple):
    day: int
    fault: str | None
    places: set[str | None]  # where a warning counts as catching the fault
    table: pa.Table


def trials(shop: Shop, every: int) -> Iterator[Trial]:
    """A week of baselines and then the judged days. One day in `every` also comes with each fault."""
    faults = shop.faults()
    for day, table in enumerate(map(pa.table, shop.days())):
        yield Trial(day, None, set(), table)
        if day >= WEEK and (day - WEEK) % every == 0:
            yield from (Trial(day, name, places, plant(table)) for name, (places, plant) in faults.items())


def judged(seed: int, rows: int, every: int, folder: Path) -> Iterator[tuple[int, Trial, list]]:
    """For each number of baselines and each trial, its findings. The baselines are the days just before."""
    shop, sound = Shop(seed, rows, WEEK + JUDGED_DAYS), []
    schema = datacheck.Schema(shop.schema(folder))
    for trial in trials(shop, every):
        report = datacheck.validate(trial.table, schema, profile=True, device="cpu", threads=1)
        if trial.fault is None:
            sound.append(report)
        for count in BASELINES if trial.day >= WEEK else ():
            baselines = load_baselines(sound[trial.day - count : trial.day])
            yield count, trial, drift_from(baselines, report.profile, len(trial.table), {})[0]


def _measure(rows: int, seeds: list[int], every: int, folder: Path, verbose: bool) -> None:
    alarms, planted, caught = Counter(), Counter(), Counter()
    for seed in seeds:
        for count, trial, findings in judged(seed, rows, every, folder):
            is_caught = any(each.column in trial.places for each in findings)
            if trial.fault:
                planted[count] += 1
                caught[count] += is_caught
            else:
                alarms[count, seed] += bool(findings)
            if verbose and (not is_caught if trial.fault else findings):
                told = [(each.column, each.message[:90]) for each in findings]
                print(f"seed {seed}, day {trial.day}, {count} baselines, {trial.fault or 'sound'}: {told}")
    for count in BASELINES:
        days = [alarms[count, seed] for seed in seeds]
        sound = f"{sum(days)} of {JUDGED_DAYS * len(seeds)}, at most {max(days)} a month"
        print(f"| {rows:,} | {count} | {sound} | {caught[count]} of {planted[count]} |", flush=True)


def _measure_evidently(python: str, rows: int, seed: int, every: int, folder: Path) -> None:
    for trial in trials(Shop(seed, rows, WEEK + JUDGED_DAYS), every):
        about = {"fault": trial.fault or "", "places": ",".join(filter(None, trial.places))}
        file = folder / f"day-{trial.day:02}-{trial.fault or ''}.parquet"
        pq.write_table(trial.table.replace_schema_metadata(about), file)
    script = Path(__file__).with_name("drift_evidently.py")
    environment = os.environ | {"DO_NOT_TRACK": "1"}
    subprocess.run([python, "-I", script, folder, str(WEEK)], env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000], help="on a weekday")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100], help="a shop each")
    parser.add_argument("--every", type=int, default=4, help="days between those with planted faults")
    parser.add_argument(
        "--evidently", metavar="PYTHON", help="measure it instead, on the first size and seed"
    )
    parser.add_argument("--verbose", action="store_true", help="list each false alarm and miss")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        if given.evidently:
            _measure_evidently(given.evidently, given.rows[0], given.seeds[0], given.every, Path(folder))
            return
        print("| Rows a day | Baselines | Sound days that warn | Faults caught |\n|---|---|---|---|")
        for rows in given.rows:
            _measure(rows, given.seeds, given.every, Path(folder), given.verbose)


if __name__ == "__main__":
    main()
