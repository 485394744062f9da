"""The hardware and the versions that a set of figures belongs to."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

PACKAGES = ("datacheck", "pyarrow", "numpy", "polars", "dataframely", "pandera", "duckdb", "pandas")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{model[1] if model else platform.machine()}, {cores()} cores, {memory:.0f} GiB, Linux"


def versions() -> str:
    installed = (found for name in PACKAGES for found in list(metadata.distributions(name=name))[:1])
    return ", ".join([f"Python {platform.python_version()}", *(f"{d.name} {d.version}" for d in installed)])
