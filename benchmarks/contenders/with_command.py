"""datacheck's command line, which also prints a summary and always writes its reports."""

import json
import runpy
import sys

from benchmarks.contenders import Job


def run(job: Job) -> int:
    options = {
        "schema": job.schema,
        "out": job.out,
        "max-bad": "100%",
        "device": "cpu",
        "threads": job.threads,
    }
    sys.argv = ["datacheck", "validate", str(job.folder), *(f"--{k}={v}" for k, v in options.items())]
    try:
        runpy.run_module("datacheck", run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    return json.loads((job.out / "report.json").read_text())["rows"]["bad"]
