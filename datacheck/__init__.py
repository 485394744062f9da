"""Check ids, sequence lengths and offsets against their vocabularies before training.

This list is the whole public interface. Each name is loaded on first use, so importing the package is free.
"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

from datacheck._version import __version__
from datacheck.errors import DatacheckError, RetryableError, SchemaError, UsageError, ValidationFailed

if TYPE_CHECKING:
    from datacheck.api import Schema, split, validate
    from datacheck.api.batches import check_batch, guard
    from datacheck.report.report import Report

__all__ = [
    "DatacheckError",
    "Report",
    "RetryableError",
    "Schema",
    "SchemaError",
    "UsageError",
    "ValidationFailed",
    "__version__",
    "check_batch",
    "guard",
    "split",
    "validate",
]

_HOMES = {
    "Report": "report.report",
    **dict.fromkeys(("Schema", "split", "validate"), "api"),
    **dict.fromkeys(("check_batch", "guard"), "api.batches"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'datacheck' has no attribute {name!r}")
    # Imports make many objects and no garbage, and looking for some takes a tenth of their time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return globals().setdefault(name, getattr(import_module(f"datacheck.{_HOMES[name]}"), name))
    finally:
        if was_collecting:
            gc.enable()


def __dir__() -> list[str]:
    return __all__
