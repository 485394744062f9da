"""Hand-written DuckDB SQL."""

import duckdb

from benchmarks import limits
from benchmarks.contenders import Job


def no_nulls(column: str) -> str:
    return f"list_count({column}) = len({column})"


def ids_below(column: str, size: int) -> str:
    return f"{no_nulls(column)} AND (list_min({column}) >= 0 AND list_max({column}) < {size}) IS NOT FALSE"


RULES = {
    "criteo": [
        *(f"{name} BETWEEN 0 AND {size - 1}" for name, size in limits.CRITEO_TABLES.items()),
        *(f"isfinite({name})" for name in limits.CRITEO_FLOATS),
        "label BETWEEN 0 AND 1",
    ],
    "sessions": [
        ids_below("items", limits.ITEMS),
        ids_below("categories", limits.CATEGORIES),
        f"{no_nulls('dwell')} AND isfinite(list_sum(dwell)) IS NOT FALSE",
        f"len(items) BETWEEN 1 AND {limits.LONGEST}",
        "len(categories) = len(items) AND len(dwell) = len(items)",
    ],
    "bags": [
        ids_below("ids", limits.BAG_IDS),
        # Ids are not negative and the padding is 0, so nothing above 0 may follow the first 0.
        "(list_max(ids[list_position(ids, 0):]) = 0) IS NOT FALSE",
        f"{no_nulls('offsets')} AND offsets[1] = 0 AND offsets[-1] = len(ids)",
        "list_sort(offsets) = offsets",
        "length = len(ids)",
    ],
    "hashed": [f"{name} IN (SELECT key FROM keys)" for name in limits.KEY_COLUMNS],
}


def run(job: Job) -> int:
    with duckdb.connect(config={"threads": job.threads}) as database:
        database.read_parquet([str(file) for file in job.files]).create_view("data")
        if job.kind == "hashed":
            database.read_parquet(str(job.keys)).create_view("keys")
        bad = f"FROM data WHERE ({' AND '.join(RULES[job.kind])}) IS NOT TRUE"
        if job.out:
            return database.execute(f"COPY ({bad}) TO ?", [str(job.quarantine_file())]).fetchone()[0]
        return database.execute(f"SELECT count(*) {bad}").fetchone()[0]
