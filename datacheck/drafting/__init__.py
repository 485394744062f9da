"""Drafting a schema from data: `survey` reads every row, `guess` picks the keys, `draft` writes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from datacheck.drafting.draft import write_draft
from datacheck.drafting.survey import survey
from datacheck.inputs.discovery import discover
from datacheck.progress import Progress
from datacheck.storage import Pathlike


def draft_schema(
    data: Sequence[Pathlike], *, filesystem: Any = None, progress: Callable[[Progress], None] | None = None
) -> str:
    """Commented YAML that this same data passes."""
    return write_draft(survey(discover(data, filesystem), progress))
