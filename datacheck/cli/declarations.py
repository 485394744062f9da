"""`datacheck lint` and `datacheck import`, which need no data and no trainer installed."""

from __future__ import annotations

import sys
from typing import Annotated

from typer import Argument, Exit

from datacheck.cli.process import printing
from datacheck.cli.validate import AsJson, Model, Tokenizer

File = Annotated[
    str, Argument(metavar="FILE", help="Our schema, Merlin's, pandera's YAML or a trainer's configuration.")
]


def lint(file: File, model: Model = None, tokenizer: Tokenizer = None, as_json: AsJson = False) -> None:
    """Run the checks that need no data."""
    import json

    from datacheck.api import schemas
    from datacheck.cli.console import show
    from datacheck.report.terminal import lint_summary

    report = schemas.lint(file, model=model, tokenizer=tokenizer)
    with printing():
        if as_json:
            document = report.to_dict()
            print(json.dumps({key: document[key] for key in ("version", "status", "findings")}, indent=1))
        else:
            show(lint_summary(report._contents))
    raise Exit(0 if report.ok else 1)


def import_(file: File) -> None:
    """Print any declaration, resolved, as our YAML."""
    from datacheck.adapters.reading import read_declaration
    from datacheck.adapters.writing import write_declaration

    with printing(is_the_result=True):
        sys.stdout.buffer.write(write_declaration(read_declaration(file)).encode(errors="backslashreplace"))
