"""Drafting a schema from data: `survey` reads every row, `guess` picks the keys, `draft` writes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from datacheck.drafting.draft import write_draft
from datacheck.drafting.survey import survey_files, survey_frames
from datacheck.inputs.discovery import discover
from datacheck.inputs.formats.choosing import Formats
from datacheck.inputs.frames import TablePart, as_frame
from datacheck.inputs.json_shards import with_shared_types
from datacheck.inputs.objects import as_streams
from datacheck.inputs.stream import StreamPart
from datacheck.memory import Memory
from datacheck.progress import Progress


def draft_schema(
    data: Any,
    *,
    dtype: str | None = None,
    filesystem: Any = None,
    progress: Callable[[Progress], None] | None = None,
) -> str:
    """Commented YAML that this same data passes. `data` is anything that `validate` takes."""
    if (streams := as_streams(data)) is not None:
        return write_draft(survey_frames(StreamPart(each.stream(), Memory()) for each in streams))
    if (frame := as_frame(data)) is not None:
        return write_draft(survey_frames([TablePart(frame.to_arrow())]))
    dataset = with_shared_types(discover(data, filesystem, Formats(dtype=dtype)), Memory())
    return write_draft(survey_files(dataset, progress))
