"""`datacheck infer`."""

from __future__ import annotations

import sys

from datacheck.cli.process import printing
from datacheck.cli.validate import Data, Dtype


def infer(data: Data, dtype: Dtype = None) -> None:
    """Draft a first schema from data, and print it as YAML."""
    from datacheck.cli.console import progress_display
    from datacheck.drafting import draft_schema

    with progress_display() as progress:
        draft = draft_schema(data, dtype=dtype, progress=progress)
    with printing(is_the_result=True):
        sys.stdout.buffer.write(draft.encode())  # a schema is UTF-8, whatever the terminal speaks
