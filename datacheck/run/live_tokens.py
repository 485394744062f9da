"""What a whole live batch of tokens shows, beyond its single rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from datacheck.check.result import Result
from datacheck.columns.column import Column, Columns, Indices
from datacheck.columns.shape import Shape
from datacheck.findings import Finding
from datacheck.inputs.live.arrays import HOST, gpu
from datacheck.inputs.live.features import Reading
from datacheck.inputs.live.part import LivePart
from datacheck.inputs.part import Batch, Part
from datacheck.plan.plan import Plan
from datacheck.rules.tokens.labels import NoTargetAtAll, learns_end
from datacheck.run.quoting import Passages, quote_examples, text_sources
from datacheck.run.token_sample import TokenSample
from datacheck.schema.tokens import TokenColumn, usable_token_columns

if TYPE_CHECKING:
    from datacheck.gpu.end_tokens import UnlearnedEnds

_TRIED_TOKENS = 8_000
_TRIED, _QUOTED = "read by the tokenizer", "quoted in the report"  # for `run.copied_to_host`


class BatchTokens:
    """For one layout of batch. It adds its rule to the plan, so it is made before the scanner."""

    def __init__(self, plan: Plan) -> None:
        self._contract = contract = plan.contract
        self._columns = usable_token_columns(contract.declarations, plan.shapes)
        self._unlearned_ends: dict[str, UnlearnedEnds] = {}  # by the column of ids, where that is on a GPU
        self._has_codec = bool(contract.tokenizer and contract.tokenizer.codec)
        for ids in self._columns:
            if not (labels := ids.labels) or labels.min_targets:
                continue
            if not ((own := contract.schema.column(labels.name)) and own.labels_of):
                severity = contract.severity(contract.declarations[-1], labels.name, "no_targets")
                rule = NoTargetAtAll(
                    labels.name, "no_targets", severity, 0, ids.name, ids.mask, labels.ignore, 1, False
                )
                plan.declared[rule] = f"a label other than {labels.ignore} somewhere in the batch"

    def findings(self, part: LivePart, tries_tokenizer: bool) -> list[Finding]:
        if not part.rows and any(ids.is_text for ids in self._columns) and not part.reading.splits:
            return [Finding.error("empty_dataset", "The batch has no rows.")]
        found: list[Finding] = []
        for ids in self._columns:
            is_tried = tries_tokenizer and self._has_codec and ids.is_text
            if not (is_tried or ids.must_learn_end) or not part.unchecked.isdisjoint(ids.lists):
                continue
            sample = TokenSample(ids, self._contract.tokenizer, rows=part.rows)
            if ids.must_learn_end and (columns := self._with_unlearned_ends(part.reading, ids)):
                sample.take_ends(columns)
            elif not is_tried:
                continue  # Nearly every batch ends here.
            if is_tried and _fits(part.reading, ids):
                names = filter(None, [ids.name, ids.mask])
                columns = {name: part.reading.column_on_host(name, _TRIED) for name in names}
                sample.try_tokenizer(columns, None, _TRIED_TOKENS)
            found += map(self._contract.excused, sample.findings())
        return found

    def _with_unlearned_ends(self, reading: Reading, ids: TokenColumn) -> Columns | None:
        """Its lists on the host, with a row that has such an end if any does. None if none can."""
        assert ids.labels is not None
        features = reading.features
        if features[ids.labels.name].home == HOST and learns_end(features[ids.labels.name].column(), ids):
            return None
        columns = {name: features[name].column() for name in ids.lists}
        if not ids.fits(columns):
            return None
        if (home := max(features[name].home for name in ids.lists)) == HOST:
            return columns

        from datacheck.gpu.end_tokens import UnlearnedEnds
        from datacheck.inputs.live.candidates import only_rows

        if ids.name not in self._unlearned_ends:
            self._unlearned_ends[ids.name] = UnlearnedEnds(gpu(), home, ids)
        rows = self._unlearned_ends[ids.name].rows(columns)
        return {name: only_rows(reading, name, rows[:1]) for name in ids.lists} if len(rows) else None

    def passages(self, part: LivePart, result: Result) -> Passages:
        if not (result.tallies and self._has_codec):
            return {}
        rows = np.unique([example.row for tally in result.tallies.values() for example in tally.examples])
        quoted = _QuotedRows(part, rows.astype(np.int64))
        contract = replace(
            self._contract, parts={None: lambda: nullcontext(quoted)}, texts=text_sources(self._columns)
        )
        return quote_examples(contract, result.tallies.values())


def _fits(reading: Reading, ids: TokenColumn) -> bool:
    return ids.fits({name: reading.features[name].column() for name in ids.lists})


class _QuotedRows(Part):
    """A batch of which only these rows leave a GPU. A flat stream is quoted across rows, and comes whole."""

    def __init__(self, part: LivePart, rows: Indices) -> None:
        self._part, self._quoted = part, rows
        self.schema, self.rows, self.group_rows = part.schema, part.rows, part.group_rows

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        reading, lists = self._part.reading, {shape.name for shape in shapes if shape.depth}

        def on_host(name: str) -> Column:
            if name not in lists or reading.features[name].home == HOST:
                return reading.column_on_host(name, _QUOTED)
            from datacheck.inputs.live.candidates import only_rows

            return only_rows(reading, name, self._quoted)

        yield self._part.batch(shapes, on_host)
