"""Many small objects on a distant store: `python -m benchmarks.storage`, with SeaweedFS's `weed` on PATH."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.latency_proxy import LatencyProxy
from benchmarks.tables import print_header, print_row, seconds
from benchmarks.timing import run_python
from tests.integration.s3_server import KEY, REGION, SECRET, S3Server, running_server

IDS, ROWS, COLUMNS = 100_000, 3_400, 8
POLARS = f"""
import json, sys
import polars as pl
data = pl.scan_parquet("s3://lake/data/*.parquet", storage_options=json.loads(sys.argv[1]))
is_bad = pl.any_horizontal(~pl.all().is_between(0, {IDS - 1}).fill_null(False))
print(data.select(is_bad.sum()).collect(engine="streaming").item())
"""


def write_data(server: S3Server, files: int) -> None:
    """One row is bad."""
    rng, filesystem = np.random.default_rng(0), server.filesystem(allow_delayed_open=True)
    for number in range(files):
        ids = rng.integers(IDS, size=(COLUMNS, ROWS))
        if number == 0:
            ids[0, 0] = IDS
        table = pa.table({f"f{at}": column for at, column in enumerate(ids)})
        path = f"lake/data/part_{number:05}.parquet"
        pq.write_table(table, path, filesystem=filesystem, compression="none", use_dictionary=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--milliseconds", type=float, default=30)
    parser.add_argument("--repeat", type=int, default=3)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(Path(folder)) as server,
        LatencyProxy(server.address, given.milliseconds / 1000) as proxy,
    ):
        write_data(server, given.files)
        schema = Path(folder, "schema.json")
        schema.write_text(json.dumps({"columns": {"f*": {"vocabulary": {"size": IDS}}}, "max_bad": 1}))
        data, out, clean = (
            server.url(name).replace(server.address, proxy.address) for name in ("data", "out", "clean")
        )
        settings = {
            "aws_access_key_id": KEY,
            "aws_secret_access_key": SECRET,
            "aws_region": REGION,
            "aws_endpoint_url": f"http://{proxy.address}",
        }
        scan = "-m", "datacheck", "validate", data, "--schema", str(schema), "--json"
        everything = *scan, "--out", out, "--clean", clean, "--resume"
        title = f"{given.files:,} objects of 220 kB behind {given.milliseconds:g} ms, whole process"
        print_header(title, ["Run", "Seconds", "Requests", "For each file"])
        for name, arguments, repeat in (
            ("Polars, counting", ("-c", POLARS, json.dumps(settings)), given.repeat),
            ("A scan", (*scan, "--out", f"{folder}/out"), given.repeat),
            ("`--out --clean --resume`, the first time", everything, 1),
            ("The same with nothing changed", everything, given.repeat),
        ):
            times = []
            for _ in range(repeat):
                proxy.requests.clear()
                took, printed = run_python(*arguments, threads=2)
                answer = json.loads(printed)
                if (bad := answer["rows"]["bad"] if isinstance(answer, dict) else answer) != 1:
                    raise SystemExit(f"{name} found {bad} bad rows instead of 1.")
                times.append(took)
            count = len(proxy.requests)
            print_row([name, seconds(min(times)), f"{count:,}", f"{count / given.files:.2f}"])


if __name__ == "__main__":
    main()
