"""Evidently's default drift tests on the days that `benchmarks.drift` wrote, each against the day before.

It runs in an environment of its own. Evidently gets what a careful user would give it: no time, counter or
weekday, which drift every day, and each list as its length.
"""

import sys
from collections import Counter
from pathlib import Path

import evidently
import pyarrow.parquet as pq
from evidently import Report
from evidently.presets import DataDriftPreset


def read(file):
    frame = pq.read_table(file).drop(["event", "time", "weekday"]).to_pandas()
    return frame.assign(history=frame["history"].map(len))


def failed_tests(current, reference):
    """The columns that drifted, and whether the test of the whole data set failed."""
    result = Report([DataDriftPreset()], include_tests=True).run(current, reference)
    failed = [test["metric_config"]["params"] for test in result.dict()["tests"] if test["status"] == "FAIL"]
    return {each["column"] for each in failed if "column" in each}, any(
        "column" not in each for each in failed
    )


def main(folder, first_day):
    days, by_column, by_whole, columns = Counter(), Counter(), Counter(), Counter()
    for file in sorted(folder.glob("day-*.parquet")):
        if (day := int(file.name.split("-")[1])) < first_day:
            continue
        about = pq.read_schema(file).metadata
        fault, places = about[b"fault"].decode() or "Sound", set(about[b"places"].decode().split(","))
        drifted, whole = failed_tests(read(file), read(folder / f"day-{day - 1:02}-.parquet"))
        days[fault] += 1
        by_column[fault] += bool(drifted if fault == "Sound" else drifted & places)
        by_whole[fault] += whole
        columns.update(drifted if fault == "Sound" else ())
    print(f"| Evidently {evidently.__version__} | Days | A column's test fails | The data set's test fails |")
    print("|---|---|---|---|")
    for fault, count in days.items():
        print(f"| {fault} | {count} | {by_column[fault]} | {by_whole[fault]} |")
    print("Columns that fail on sound days:", dict(columns))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
