"""`datacheck lint` and `datacheck import`, which need no data and no trainer installed."""

from __future__ import annotations

import sys

from click import argument, command

from datacheck.cli import options
from datacheck.cli.process import printing


@command()
@argument("file")
@options.model
@options.tokenizer
@options.as_json
def lint(file: str, model: str | None, tokenizer: str | None, as_json: bool) -> None:
    """Run the checks that need no data.

    FILE is our schema, Merlin's, pandera's YAML or a trainer's configuration.
    """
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
    sys.exit(0 if report.ok else 1)


@command("import")
@argument("file")
def import_(file: str) -> None:
    """Print any declaration, resolved, as our YAML.

    FILE is our schema, Merlin's, pandera's YAML or a trainer's configuration.
    """
    from datacheck.adapters.reading import read_declaration
    from datacheck.adapters.writing import write_declaration

    with printing(is_the_result=True):
        sys.stdout.buffer.write(write_declaration(read_declaration(file)).encode(errors="backslashreplace"))
