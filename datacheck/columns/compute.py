"""`pyarrow.compute`, loaded on first use: that is a tenth of start-up, and a clean scan needs none of it."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # tools that look through all modules ask for these
        raise AttributeError(name)
    import pyarrow.compute

    return globals().setdefault(name, getattr(pyarrow.compute, name))
