"""What no single row of tokens shows. It is read from a fixed sample before the scan, or from a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array, Columns
from datacheck.columns.shape import shapes_of
from datacheck.findings import Finding
from datacheck.inputs.part import Part
from datacheck.inputs.stream import StreamPart
from datacheck.parquet.decoder import Unreadable
from datacheck.plan.contract import Contract, Habits
from datacheck.rules.binding import Side
from datacheck.rules.tokens.labels import end_tokens
from datacheck.rules.tokens.masks import padded_rows
from datacheck.rules.tokens.rows import Aligned
from datacheck.run.quoting import numeric_shapes, text_sources
from datacheck.schema.tokens import PAST_ANY_TOKENIZER, TokenColumn, usable_token_columns
from datacheck.tokens.codec import Codec
from datacheck.tokens.origin import Trial
from datacheck.tokens.tokenizer import Tokenizer

T = TypeVar("T")
Openers = Mapping[str | None, Callable[[], AbstractContextManager[Part]]]

_PLACES = 8  # groups of rows, spread evenly over the data
_TRIED_TOKENS, _WINDOW = 40_000, 256
_GLANCE = 100_000  # tokens in which to look for something that sound data shows at once
_SEARCH = 50_000_000  # tokens to read before saying that something never happens
_MOST_BATCHES = 200
_MOST_UNKNOWN, _LEAST_UNKNOWN = 0.05, 20


@dataclass
class TokenSample:
    """What has been seen of one column of ids."""

    ids: TokenColumn
    tokenizer: Tokenizer | None
    rows: int = 0
    tokens: int = 0
    attended: int = 0
    unknown: int = 0
    sides: Counter[Side] = field(default_factory=Counter)
    has_target: bool = False
    learns_end: bool = False
    unlearned_ends: int = 0
    trials: dict[str | None, Trial] = field(default_factory=dict)  # by file

    @property
    def codec(self) -> Codec | None:
        return self.tokenizer.codec if self.tokenizer and self.ids.is_text else None

    @property
    def counts_unknown(self) -> bool:
        ids = self.ids
        return ids.unknown not in (None, ids.padding, ids.start, *ids.ends)

    @property
    def wants_more(self) -> bool:
        """Whether more rows could change a finding on the labels or the side of padding."""
        ids = self.ids
        lacks_target = ids.labels is not None and not ids.labels.min_targets and not self.has_target
        lacks_end = ids.must_learn_end and not self.learns_end
        if lacks_target or (lacks_end and self.unlearned_ends):
            return self.tokens < _SEARCH
        return self.tokens < _GLANCE and (lacks_end or (ids.mask is not None and not self.sides))

    def take(self, columns: Columns) -> None:
        ids, stored = self.ids, columns[self.ids.name]
        self.rows, self.tokens = self.rows + stored.rows, self.tokens + len(stored.values)
        if ids.mask:
            left, right = padded_rows(Aligned(columns, [ids.mask, ids.name]), ids.mask)
            self.sides += Counter({"left": len(left), "right": len(right)})
        if ids.labels and not ids.labels.min_targets:
            self.has_target |= bool((columns[ids.labels.name].values != ids.labels.ignore).any())
        if self.counts_unknown:
            self.unknown += int(np.count_nonzero(stored.values == ids.unknown))
            self.attended += (
                int(np.count_nonzero(columns[ids.mask].values)) if ids.mask else len(stored.values)
            )
        self.take_ends(columns)

    def take_ends(self, columns: Columns) -> None:
        if self.ids.must_learn_end and not self.learns_end:
            self.learns_end, unlearned = end_tokens(columns, self.ids)
            self.unlearned_ends += unlearned

    def try_tokenizer(self, columns: Columns, file: str | None, tokens: int) -> None:
        """Has the tokenizer read about so many tokens, from rows that are spread evenly."""
        if (codec := self.codec) is None or not tokens:
            return
        trial = self.trials.setdefault(file, Trial(codec))
        for at, row in enumerate(self._some_rows(columns, tokens)):
            # Long rows often begin alike, so each is read at another place.
            start = at * _WINDOW % max(len(row) - _WINDOW + 1, 1)
            window = row[start : start + _WINDOW]
            trial.read(list(map(int, window.tolist())), int(row[0]), int(row[-1]))

    def _some_rows(self, columns: Columns, tokens: int) -> Iterator[Array]:
        ids, stored = self.ids, columns[self.ids.name]
        mask = None
        if stored.depth:
            rows = Aligned(columns, [ids.name, *filter(None, [ids.mask])])
            values, offsets, mask = rows.values[ids.name], rows.offsets, rows.values.get(ids.mask or "")
        else:  # one stream
            values = stored.values if stored.valid[0] is None else stored.values[stored.valid[0]]
            offsets = np.append(np.arange(0, len(values), _WINDOW), len(values))
        count, attended = len(offsets) - 1, len(values) if mask is None else np.count_nonzero(mask)
        usual_length = min(max(int(attended) // max(count, 1), 8), _WINDOW)
        for number in _spread(range(count), tokens // usual_length):
            row = values[(span := slice(offsets[number], offsets[number + 1]))]
            is_token = (row >= 0) & (row < 2**32)
            if mask is not None:
                is_token &= mask[span] != 0
            elif ids.mere_padding is not None:
                is_token &= row != ids.mere_padding
            # Ids that are mostly past any tokenizer were read wrongly, and say nothing of this one.
            if is_token.any() and np.median(row[is_token]) < PAST_ANY_TOKENIZER:
                yield row[is_token]

    def findings(self) -> list[Finding]:
        """A wrong tokenizer explains the others away."""
        found = [self._wrong_tokenizer()]
        if not found[0]:
            found += [self._end_not_learned(), self._many_unknown()]
        return [finding for finding in found if finding]

    def _wrong_tokenizer(self) -> Finding | None:
        if not (self.trials and self.codec and self.tokenizer):
            return None
        together = Trial(self.codec)
        for trial in self.trials.values():
            together.add(trial)
        faulty = {file: trial for file, trial in self.trials.items() if trial.objection()}
        file = next(iter(faulty), None)
        if faulty and (2 * len(faulty) <= len(self.trials) or not together.objection()):
            trial = faulty[file]
        elif together.objection():
            file, trial = None, together
        else:
            return None
        message = (
            f"The ids were not made by this tokenizer: in a fixed sample of {trial.rows:,} rows, "
            f"{trial.objection()}. Tokenize the text again with the model's own, {self.tokenizer.source}. "
            f"It reads them as {trial.quote()!r}."
        )
        return Finding.error(
            "wrong_tokenizer", message, file=file, column=self.ids.name, cause="wrong_tokenizer"
        )

    def _end_not_learned(self) -> Finding | None:
        ids = self.ids
        if self.learns_end or not self.unlearned_ends or not ids.labels:
            return None
        cause = (
            "It is the padding id too, so likely"
            if ids.padding in ids.ends
            else "Likely it served as padding, and"
        )
        message = (
            f"The end token {' or '.join(map(str, ids.ends))} is attended but never a label in the "
            f"{self.rows:,} rows read for this, so the model will not learn to stop. {cause} the labels were "
            "masked by id. Mask them where the attention mask is 0, or pad with another token."
        )
        return Finding.warning("end_not_learned", message, column=ids.labels.name)

    def _many_unknown(self) -> Finding | None:
        if self.unknown < max(_LEAST_UNKNOWN, _MOST_UNKNOWN * self.attended):
            return None
        message = (
            f"{self.unknown / max(self.attended, self.unknown):.0%} of the tokens in a fixed sample of "
            f"{self.rows:,} rows are the unknown token {self.ids.unknown}, so that text is lost. "
            "Likely it is in a script or an encoding that the tokenizer does not cover. "
            "Mend the text, or choose a model that covers it."
        )
        return Finding.warning("gate_failed", message, column=self.ids.name)


def sampled(
    contract: Contract, first: Callable[[], pa.Schema | None], parts: Openers
) -> tuple[Contract, list[Finding]]:
    """The contract with the habits of its data, and the findings of the sample.

    `first` gives the columns of the first part that has rows.
    """
    if not contract.declares_tokens or (schema := first()) is None:
        return contract, []
    columns = usable_token_columns(contract.declarations, {shape.name: shape for shape in shapes_of(schema)})
    samples = [TokenSample(ids, contract.tokenizer) for ids in columns]
    needs_spread = any(sample.codec or sample.counts_unknown for sample in samples)
    if needs_spread or any(sample.wants_more for sample in samples):
        _read(samples, parts, needs_spread)

    habits = Habits(
        {
            s.ids.mask: max(sorted(s.sides, reverse=True), key=s.sides.__getitem__)
            for s in samples
            if s.ids.mask and s.sides
        },
        tuple(
            labels.name
            for s in samples
            if (labels := s.ids.labels) and s.rows and not (labels.min_targets or s.has_target)
            if not (
                (own := contract.schema.column(labels.name)) and own.labels_of
            )  # It may ask for just that.
        ),
    )
    if any(sample.codec for sample in samples):
        contract = replace(contract, parts=parts, texts=text_sources(columns))
    return replace(contract, habits=habits), [finding for sample in samples for finding in sample.findings()]


def _read(samples: Sequence[TokenSample], parts: Openers, needs_spread: bool) -> None:
    names = {name for sample in samples for name in sample.ids.lists}
    with closing(_batches(parts, names)) as batches:
        for file, columns, share in islice(batches, _MOST_BATCHES):
            for sample in samples:
                if sample.ids.fits(columns) and (sample.wants_more or (share and needs_spread)):
                    sample.take(columns)
                    sample.try_tokenizer(columns, file, int(share * _TRIED_TOKENS / len(samples)))
            is_spreading = needs_spread and share
            if not (is_spreading or any(sample.wants_more for sample in samples)):
                return


def _batches(parts: Openers, names: set[str]) -> Generator[tuple[str | None, Columns, float]]:
    """First the places that are spread over the data, each with its share of the sample. Then the rest."""
    files, seen = _spread(list(parts), _PLACES), set()
    for file in files:
        with suppress(Unreadable, FileNotFoundError), parts[file]() as part:  # The scan reports those.
            shapes = numeric_shapes(part, names)
            if isinstance(part, StreamPart):  # It can be read only from its start.
                groups = list(islice(part.filled_groups, 1))
            else:
                groups = _spread(list(part.filled_groups), _PLACES // len(files))
            for group in groups if shapes else ():
                seen.add((file, group))
                for batch in islice(part.batches(group, shapes), 1):
                    yield file, batch.columns, 1 / len(files) / len(groups)
    for file, open_part in parts.items():
        with suppress(Unreadable, FileNotFoundError), open_part() as part:
            shapes = numeric_shapes(part, names)
            for group in part.filled_groups if shapes else ():
                rest = islice(part.batches(group, shapes), int((file, group) in seen), None)
                yield from ((file, batch.columns, 0.0) for batch in rest)


def _spread(items: Sequence[T], most: int) -> list[T]:
    """So many of them, from the first to the last."""
    if len(items) <= most:
        return list(items)
    return [items[at * (len(items) - 1) // max(most - 1, 1)] for at in range(most)]
