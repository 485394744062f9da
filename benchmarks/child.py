"""One timed run, in a process of its own: unpickles its orders, and prints the outcome as its last line."""

import importlib
import json
import pickle
import re
import sys
import time
from pathlib import Path


def peak_memory() -> int:
    # Unlike ru_maxrss, this does not start from the parent's peak.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main() -> None:
    module, options, rehearsal, job = pickle.load(sys.stdin.buffer)
    run = importlib.import_module(f"benchmarks.contenders.{module}").run
    if rehearsal:
        run(rehearsal, **options)
    start = time.perf_counter()
    bad = run(job, **options)
    seconds = time.perf_counter() - start
    print("\n" + json.dumps({"in_process": seconds, "peak_bytes": peak_memory(), "bad": bad}))


if __name__ == "__main__":
    main()
