"""Check ids, sequence lengths and offsets against their vocabularies before training.

This list is the whole public interface. Each name is loaded on first use, so importing the package is free.
"""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

from datacheck._version import __version__
from datacheck.errors import DatacheckError, RetryableError, SchemaError, UsageError

if TYPE_CHECKING:
    from datacheck.api.batches import check_batch, checked, guard
    from datacheck.api.comparing import compare
    from datacheck.api.schemas import Schema, infer_schema, lint
    from datacheck.api.validation import split, validate
    from datacheck.report.report import Report, ValidationFailed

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
    "checked",
    "compare",
    "guard",
    "infer_schema",
    "lint",
    "split",
    "validate",
]

_HOMES = {
    **dict.fromkeys(("Report", "ValidationFailed"), "report.report"),
    **dict.fromkeys(("Schema", "infer_schema", "lint"), "api.schemas"),
    **dict.fromkeys(("split", "validate"), "api.validation"),
    "compare": "api.comparing",
    **dict.fromkeys(("check_batch", "checked", "guard"), "api.batches"),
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
        if not gc.get_freeze_count():  # Count them as old, or the next collections would go through them all.
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()


def __dir__() -> list[str]:
    return __all__
