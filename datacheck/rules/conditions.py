"""Conditions on whole rows: the SQL under `checks`, and the row-wise checks of other libraries."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from datacheck.columns.arrow import to_arrow
from datacheck.columns.column import Columns, Indices
from datacheck.columns.shape import Shape, stored_type
from datacheck.findings import Finding, Severity
from datacheck.rules.base import Marks, Rule
from datacheck.rules.binding import missing_column
from datacheck.rules.sql import SqlEvaluator
from datacheck.schema.conditions import parse_condition
from datacheck.schema.declaration import Declaration, ForeignCheck


@dataclass(frozen=True)
class Condition(Rule):
    """Marks the rows that `failing_rows` gives. For a check, `column` holds the check's name."""

    words: str
    columns: tuple[str, ...]
    failing_rows: Callable[[Columns], Indices] = field(compare=False)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.columns

    def offenders(self, columns: Columns) -> Indices:
        return self.failing_rows(columns)

    def texts(self, marks: Marks, columns: Columns) -> pa.Array:
        return pa.nulls(len(marks.rows), pa.string())


def bind_checks(
    declaration: Declaration, shapes: Mapping[str, Shape], severity: Callable[[str], Severity]
) -> Iterator[Condition | Finding]:
    """A rule for each check, or the findings that say why it cannot run on these columns."""
    checks = {
        name: (sql, tuple(dict.fromkeys(parse_condition(sql).columns())))
        for name, sql in declaration.checks.items()
    }
    checks |= {name: (check.description, check.columns) for name, check in declaration.foreign_checks.items()}
    for name, (words, columns) in checks.items():
        if absent := [column for column in columns if column not in shapes]:
            yield from (
                missing_column(column, shapes, f", which the check {name!r} reads,") for column in absent
            )
            continue
        read = [shapes[column] for column in columns]
        try:
            failing_rows = _evaluator(declaration, name, read)
        except ValueError as error:
            types = ", ".join(f"{shape.name} ({stored_type(shape)})" for shape in read)
            yield Finding.error("wrong_type", f"The check does not fit {types}: {error}", column=name)
        else:
            yield Condition(name, "check", severity(name), 0, words, columns, failing_rows)


def _evaluator(declaration: Declaration, name: str, shapes: Sequence[Shape]) -> Callable[[Columns], Indices]:
    if foreign := declaration.foreign_checks.get(name):
        return partial(_failing_foreign_check, foreign, shapes)
    return SqlEvaluator(name, declaration.checks[name], shapes).failing_rows


def _failing_foreign_check(check: ForeignCheck, shapes: Sequence[Shape], columns: Columns) -> Indices:
    table = pa.table({shape.name: to_arrow(columns[shape.name], shape) for shape in shapes})
    return np.flatnonzero(~check.passes(table))
