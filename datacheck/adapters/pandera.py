"""pandera's schemas, read as ours."""

from __future__ import annotations

import re
from typing import Any

from datacheck.errors import UsageError
from datacheck.schema.declaration import Declaration


def is_schema(given: Any) -> bool:
    kind = given if isinstance(given, type) else type(given)
    return any(base.__module__.startswith("pandera.") for base in kind.__mro__)


def is_yaml(text: str) -> bool:
    return bool(re.search(r"^schema_type:", text, re.MULTILINE))


def declare(schema: Any, source: str, *, row_wise: bool = False) -> Declaration:
    raise UsageError(f"{source}: pandera's schemas cannot be read by this version.")


def declare_yaml(text: str, source: str) -> Declaration:
    return declare(text, source)
