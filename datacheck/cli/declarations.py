"""`datacheck lint` and `datacheck import`, which need no data and no trainer installed."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from datacheck.cli.validate import AsJson, Model

if TYPE_CHECKING:
    from datacheck.schema.declaration import Declaration

File = Annotated[
    str, Argument(metavar="FILE", help="Our schema, Merlin's, pandera's YAML or a trainer's configuration.")
]


def lint(file: File, model: Model = None, as_json: AsJson = False) -> None:
    """Run the checks that need no data."""
    import json
    from dataclasses import asdict

    from datacheck.cli.console import show
    from datacheck.plan.linting import lint_declaration
    from datacheck.report.report import FORMAT
    from datacheck.report.terminal import lint_summary

    findings = [asdict(finding) for finding in lint_declaration(_read(file), model)]
    failed = any(finding["severity"] == "error" for finding in findings)
    document = {"version": FORMAT, "status": "failed" if failed else "passed", "findings": findings}
    if as_json:
        print(json.dumps(document, indent=1))
    else:
        show(lint_summary(document))
    raise Exit(int(failed))


def import_(file: File) -> None:
    """Print any declaration, resolved, as our YAML."""
    from datacheck.adapters.writing import write_declaration

    sys.stdout.buffer.write(write_declaration(_read(file)).encode(errors="backslashreplace"))


def _read(file: str) -> Declaration:
    from datacheck.adapters.reading import read_declaration

    return read_declaration(file)
