"""`datacheck infer`."""

from __future__ import annotations

import sys

from click import command

from datacheck.cli import options
from datacheck.cli.process import printing


@command()
@options.data
@options.dtype
def infer(data: tuple[str, ...], dtype: str | None) -> None:
    """Draft a first schema from data, and print it as YAML.

    DATA are folders, files, globs or URLs.
    """
    from datacheck.cli.console import progress_display
    from datacheck.drafting import draft_schema

    with progress_display() as progress:
        draft = draft_schema(data, dtype=dtype, progress=progress)
    with printing(is_the_result=True):
        sys.stdout.buffer.write(draft.encode())  # a schema is UTF-8, whatever the terminal speaks
