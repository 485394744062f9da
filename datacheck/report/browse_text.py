"""Quarantined rows, for a terminal."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from datacheck.check.rejects import ADDED_COLUMNS, FILE, REPAIRED, ROW, VIOLATIONS
from datacheck.errors import missing_extra
from datacheck.findings import CUT_AT_THE_END
from datacheck.records import record
from datacheck.report.browse import Filter, StoredRow
from datacheck.report.contents import Contents
from datacheck.report.passages import passage_line
from datacheck.report.styled import Styled, joined
from datacheck.report.words import counted, number, offence, short_path
from datacheck.text import printable
from datacheck.tokens.codec import Codec
from datacheck.tokens.passages import TextSource, passage
from datacheck.tokens.tokenizer import read_tokenizer

_NEIGHBOURS, _ELEMENTS, _OTHER_COLUMNS = 6, 8, 6


def closing_line(report: Contents, wanted: Filter, shown: int, *, has_more: bool) -> Styled:
    total = report.rows.bad + report.rows.repaired
    if shown:
        more = " More match: --limit 0 shows them all." * has_more
        return Styled((f"{shown:,} of {counted(total, 'quarantined row')}.{more}", "dim"))
    text = (
        f"Nothing matches among {counted(total, 'quarantined row')}." if total else "No rows are quarantined."
    )
    if any(wanted.admits(each) and each.severity == "warning" for each in report.violations):
        text += " Rows that only draw a warning are not set aside; the report has examples."
    return Styled(text)


@record
class RowText:
    """Decodes the tokens of quarantined rows."""

    codec: Codec
    sources: Mapping[str, TextSource]

    @classmethod
    def of(cls, report: Contents) -> RowText | None:
        """Raises an error of ours if the run's tokenizer can no longer be read."""
        if not (report.texts and report.run.tokenizer):
            return None
        if (codec := read_tokenizer(report.run.tokenizer).codec) is None:
            raise missing_extra("Decoding", "tokens")
        return cls(codec, report.texts)

    def around(self, violation: StoredRow, row: StoredRow, whole: bool) -> Styled | None:
        source = self.sources.get(violation["column"])
        if source is None or not isinstance(ids := _cell(row, source.ids), list) or not ids:
            return None
        labels = _cell(row, source.labels) if source.labels else None
        from_the_end = violation["rule"] in CUT_AT_THE_END
        runs = passage(
            self.codec, source, ids, labels, violation["position"], from_the_end=from_the_end, whole=whole
        )
        return Styled("  ", passage_line(runs, 100 * len(ids) if whole else 400))


def describe_row(row: StoredRow, *, whole: bool, text: RowText | None = None) -> Styled:
    """Where the row is from, what it breaks, and its other columns. `whole` shortens nothing."""
    place = f"{short_path(row[FILE], 200)} " if row[FILE] else ""
    lines = [Styled((f"{place}row {row[ROW]}", "bold"), " (repaired)" * bool(row.get(REPAIRED)))]
    for each in row[VIOLATIONS]:
        lines += filter(None, [_violation(each, row, whole), text.around(each, row, whole) if text else None])
    told = {*ADDED_COLUMNS, *(each["column"] for each in row[VIOLATIONS])}
    others = [name for name in row if name not in told]
    if whole:
        lines += (Styled(f"  {printable(name)}: {_text(row[name], None)}") for name in others)
    elif others:
        cells = [f"{printable(name, 40)}={_text(row[name], 3)}" for name in others[:_OTHER_COLUMNS]]
        cells += [f"and {len(others) - len(cells):,} more"] * (len(others) > len(cells))
        lines.append(Styled(("  " + "  ".join(cells), "dim")))
    return joined("\n", lines)


def _violation(violation: StoredRow, row: StoredRow, whole: bool) -> Styled:
    name, rule, position = violation["column"], violation["rule"], violation["position"]
    title = Styled(
        f"  {printable(name, 60)}", "" if position is None else f"[{position}]", (f"  {rule}", "red")
    )
    value, cell = (
        offence(rule, violation["value"], 2000 if whole else 80),
        None if rule == "check" else _cell(row, name),
    )
    if not isinstance(cell, list):
        return Styled(title, (value and f"  {value}", "bold red"))
    if position is None or position >= len(cell):
        return Styled(
            title, (value and f"  {value}", "bold red"), "  ", _text(cell, None if whole else _ELEMENTS)
        )
    reach, most = (len(cell), None) if whole else (_NEIGHBOURS, _ELEMENTS)
    start, stop = max(position - reach, 0), position + reach + 1
    elements: list[str | tuple[str, str]] = [_text(each, most) for each in cell[start:stop]]
    elements[position - start] = f">>{_text(cell[position], most)}<<", "bold red"
    return Styled(title, "  [", joined(", ", [*"…" * bool(start), *elements, *"…" * (stop < len(cell))]), "]")


def _cell(value: Any, name: str) -> Any:
    """The value of a column, which may be the field `a.b` of a struct or of the structs in a list."""
    if isinstance(value, list):
        return [_cell(each, name) for each in value]
    if not isinstance(value, dict):
        return None
    if name in value:
        return value[name]
    parent = next((key for key in value if name.startswith(f"{key}.")), None)
    return None if parent is None else _cell(value[parent], name[len(parent) + 1 :])


def _text(value: Any, most: int | None) -> str:
    """`most` bounds the elements shown of each list or struct."""
    if isinstance(value, list):
        cells = [_text(each, most) for each in value[:most]]
        return f"[{', '.join(cells + ['…'] * (len(value) > len(cells)))}]"
    if isinstance(value, dict):
        cells = [f"{printable(key, 40)}: {_text(value[key], most)}" for key in list(value)[:most]]
        return f"{{{', '.join(cells + ['…'] * (len(value) > len(cells)))}}}"
    if isinstance(value, str):
        return printable(value, 40 if most else 10 * len(value)) or '""'
    return number(value) if most and isinstance(value, float) else json.dumps(value)
