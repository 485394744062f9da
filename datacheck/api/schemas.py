"""The Python calls for declarations."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from datacheck.adapters.reading import extends_auto, read_declaration
from datacheck.report.report import Report
from datacheck.schema.declaration import Declaration
from datacheck.schema.document import parse_document, to_yaml
from datacheck.storage import Pathlike
from datacheck.text import printable


class Schema:
    """A declaration, read and checked once. It also keeps its vocabularies once they are loaded.

    `source` is a path, a URL or a dict: of our schema, or of any declaration that `datacheck import` reads.
    It may also be a pandera schema. A check of pandera's that has no counterpart here is refused, unless
    `row_wise` asks to run it as it is.
    """

    _draft: str | None = None  # the commented YAML of `infer_schema`

    def __init__(
        self,
        source: Schema | Pathlike | Mapping[str, Any] | Any,
        *,
        filesystem: Any = None,
        row_wise: bool = False,
    ) -> None:
        self._declaration: Declaration = declaration_of(source, filesystem, row_wise=row_wise)

    def to_dict(self) -> dict[str, Any]:
        """The same declaration as one dict, with what it extends merged in."""
        if left_out := self._declaration.beyond_keys:
            warnings.warn(f"No keys express these, so they are left out: {'; '.join(left_out)}", stacklevel=2)
        return self._declaration.to_dict()

    def to_yaml(self) -> str:
        if self._draft:
            return self._draft
        left_out = (
            f"# LEFT OUT, as no keys express it: {printable(each)}\n"
            for each in self._declaration.beyond_keys
        )
        return "".join(left_out) + to_yaml(self._declaration.to_dict())

    def to_pandera(self) -> Any:
        """A pandera schema for Polars frames that flags the same rows."""
        from datacheck.api.pandera import to_pandera

        return to_pandera(self._declaration)

    def __repr__(self) -> str:
        return f"<Schema from {self._declaration.source}>"


def declaration_of(schema: Any, filesystem: Any = None, *, row_wise: bool = False) -> Declaration:
    if isinstance(schema, Schema):
        return schema._declaration
    declaration = read_declaration(schema, filesystem, row_wise=row_wise)
    return declaration if extends_auto(declaration) else declaration.checked()


def infer_schema(data: Any, *, dtype: str | None = None, filesystem: Any = None) -> Schema:
    """A first schema that this data passes. `data` is anything that `validate` takes.

    Sizes and lengths taken from data are lower bounds. `to_yaml` gives the draft with its comments.
    `dtype` is the type of the ids in a raw `.bin` file.
    """
    from datacheck.drafting import draft_schema

    draft = draft_schema(data, dtype=dtype, filesystem=filesystem)
    schema = Schema(parse_document(draft, "the drafted schema"))
    schema._draft = draft
    return schema


def lint(
    schema: Schema | Pathlike | Mapping[str, Any] | Any,
    *,
    model: Any = None,
    tokenizer: Any = None,
    filesystem: Any = None,
) -> Report:
    """Run the checks that need no data. The report has findings, and no rows.

    Raises:
        SchemaError: The declaration is malformed.
    """
    from datacheck.run.linting import lint_report

    return lint_report(declaration_of(schema, filesystem), model, filesystem, tokenizer)
