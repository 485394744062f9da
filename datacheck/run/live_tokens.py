"""What a whole live batch of tokens shows, beyond its single rows."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace

from datacheck.check.result import Result
from datacheck.findings import Finding
from datacheck.inputs.live.part import LivePart
from datacheck.plan.plan import Plan
from datacheck.rules.tokens.labels import NoTargetAtAll, learns_end
from datacheck.run.quoting import Passages, quote_examples, text_sources
from datacheck.run.token_sample import TokenSample
from datacheck.schema.tokens import usable_token_columns

_TRIED_TOKENS = 8_000


class BatchTokens:
    """For one layout of batch. It adds its rule to the plan, so it is made before the scanner."""

    def __init__(self, plan: Plan) -> None:
        self._contract = contract = plan.contract
        self._columns = usable_token_columns(contract.declarations, plan.shapes)
        self._shapes = list(plan.shapes.values())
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
            if not (is_tried or ids.must_learn_end):
                continue
            labels = ids.labels.name if ids.labels and part.is_cleared and not is_tried else None
            if labels and learns_end(part.reading.column_on_host(labels), ids):
                continue  # Nearly every batch ends here, without a look at its other columns.
            if part.is_cleared:
                columns = {name: part.reading.column_on_host(name) for name in ids.lists}
            else:  # A column may be too broken to read.
                columns = dict(
                    next(
                        part.batches(0, [shape for shape in self._shapes if shape.name in ids.lists])
                    ).columns
                )
            if ids.fits(columns):
                sample = TokenSample(ids, self._contract.tokenizer, rows=part.rows)
                sample.take_ends(columns)
                if is_tried:
                    sample.try_tokenizer(columns, None, _TRIED_TOKENS)
                found += map(self._contract.excused, sample.findings())
        return found

    def passages(self, part: LivePart, result: Result) -> Passages:
        if not (result.tallies and self._has_codec):
            return {}
        contract = replace(
            self._contract, parts={None: lambda: nullcontext(part)}, texts=text_sources(self._columns)
        )
        return quote_examples(contract, result.tallies.values())
