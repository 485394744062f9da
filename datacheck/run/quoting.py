"""The decoded text of a report's examples. Their rows are read again, as the judge keeps only one column."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from datacheck.check.result import Offender, Tally
from datacheck.columns.column import Column, Columns
from datacheck.columns.shape import Shape, number_type, shapes_of
from datacheck.findings import CUT_AT_THE_END
from datacheck.inputs.part import Part
from datacheck.inputs.stream import StreamPart
from datacheck.parquet.decoder import Unreadable
from datacheck.plan.contract import Contract
from datacheck.schema.tokens import IGNORED_LABEL, TokenColumn
from datacheck.tokens.codec import Codec
from datacheck.tokens.passages import TextRun, TextSource, passage

Passages = dict[tuple[str, Offender], list[TextRun]]  # by the key of a tally and its example

_MOST_BATCHES = 40  # Examples that lie further apart go without their text.
_STREAM_REACH = 13


def text_sources(columns: Iterable[TokenColumn]) -> dict[str, TextSource]:
    sources: dict[str, TextSource] = {}
    for ids in columns:
        labels = ids.labels
        source = TextSource(
            ids.name, *((labels.name, labels.ignore, labels.shift) if labels else (None, IGNORED_LABEL, 0))
        )
        sources |= dict.fromkeys((ids.name, *ids.followers) if ids.is_text else (), source)
    return sources


def quote_examples(contract: Contract, tallies: Iterable[Tally]) -> Passages:
    """The gravest tally comes first, and is the surest to get its text."""
    if not (contract.tokenizer and (codec := contract.tokenizer.codec)):
        return {}
    wanted: dict[str | None, list[tuple[Tally, Offender]]] = defaultdict(list)
    for tally in tallies:
        for example in tally.examples if tally.column in contract.texts else ():
            wanted[example.file].append((tally, example))
    passages: Passages = {}
    names = {name for source in contract.texts.values() for name in (source.ids, source.labels) if name}
    batches_left = _MOST_BATCHES
    for file in (file for file in wanted if file in contract.parts):
        with suppress(Unreadable, FileNotFoundError), contract.parts[file]() as part:
            for rows, columns in _batches_with(part, {example.row for _, example in wanted[file]}, names):
                for tally, example in wanted[file]:
                    if example.row in rows:
                        source, row = contract.texts[tally.column], example.row - rows.start
                        if runs := _quote(codec, source, columns, row, tally, example.position):
                            passages[tally.key, example] = runs
                if not (batches_left := batches_left - 1):
                    return passages
    return passages


def numeric_shapes(part: Part, names: set[str]) -> list[Shape]:
    shapes = shapes_of(part.schema)
    return [shape for shape in shapes if shape.name in names and number_type(shape.type) is not None]


def _batches_with(part: Part, rows: set[int], names: set[str]) -> Iterator[tuple[range, Columns]]:
    shapes, stop = numeric_shapes(part, names), 0
    for group in part.filled_groups if shapes else ():
        start, stop = stop, stop + part.group_rows[group]
        own = [row for row in rows if start <= row < stop]
        # A stream holds on to a group until it is read.
        for batch in part.batches(group, shapes) if own or isinstance(part, StreamPart) else ():
            if any(row in batch.rows for row in own):
                yield batch.rows, batch.columns
            if batch.rows.stop > max(own, default=0):
                break
        if stop > max(rows):
            return


def _quote(
    codec: Codec,
    source: TextSource,
    columns: Mapping[str, Column],
    row: int,
    tally: Tally,
    position: int | None,
) -> list[TextRun]:
    if (
        ids := columns.get(source.ids)
    ) is not None and not ids.depth:  # one stream, with a row for each token
        start = max(row - _STREAM_REACH, 0)
        return passage(codec, source, ids.values[start : row + _STREAM_REACH + 1].tolist(), None, row - start)
    cells = [_cell(columns.get(name or ""), row) for name in (source.ids, source.labels)]
    from_the_end = tally.reason in CUT_AT_THE_END
    return passage(codec, source, cells[0] or [], cells[1], position, from_the_end=from_the_end)


def _cell(column: Column | None, row: int) -> list[Any] | None:
    if column is None or column.depth != 1 or row >= column.rows:
        return None
    cell = column.between(row, row + 1)
    values: list[Any] = cell.values.tolist()
    return (
        values
        if cell.valid[1] is None
        else [each if is_valid else None for each, is_valid in zip(values, cell.valid[1], strict=True)]
    )
