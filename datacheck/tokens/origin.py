"""Whether a tokenizer made some ids.

The tokenizer that made a run of ids gives the same ids back when their text is encoded again. Another one
does not. But sound data is not always so tidy: rows are cut in mid-word, prompts and answers are tokenized
apart, and a model that writes text picks its own tokens. So each sign below allows for those.
"""

from __future__ import annotations

import math
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise

from datacheck.tokens.codec import Codec

Ids = list[int]

# Breaks for each token. A break is a place where the ids come back changed.
_TELLING_RATE, _SUSPECT_RATE = 0.008, 0.002
_LONGEST_BREAK = 4  # ids; a longer stretch counts as several
_SEAM_IDS = 2  # how many ids may take part in any number of breaks, as the space that ends each prompt does
_MANY_IDS = 30  # more distinct ids than people add to a tokenizer by hand
_MOST_ADDED = 2_000  # Whisper's 1,501 times are missing from some of its tokenizers.
_STRAY_SHARE = 0.01
_COMMON_IDS, _LEAST_COMMON_SHARE, _VARIED_TEXT = 100, 0.05, 300
_ENOUGH_ROWS, _NEARLY_ALL = 8, 0.9
_OPENING_SIGNS = frozenset(string.punctuation + "«“‘「『（")  # noqa: RUF001  # Brackets are neighbours too.


@dataclass
class Trial:
    """What some rows show when one tokenizer reads them."""

    codec: Codec
    rows: int = 0
    counts: Counter[int] = field(default_factory=Counter)
    edges: Counter[tuple[int, int]] = field(default_factory=Counter)  # each row's first and last id
    runs: list[tuple[int, list[Ids]]] = field(default_factory=list)  # of plain text: its length and breaks
    first_window: Ids = field(default_factory=list)

    def read(self, window: Ids, first: int, last: int) -> None:
        """Some consecutive ids of a row without its padding, and the two at its ends."""
        self.rows += 1
        self.edges[first, last] += 1
        self.counts.update([*window, *{first, last}.difference(window)])
        self.first_window = self.first_window or window
        codec = self.codec
        for is_text, ids in groupby(window, lambda id: id < codec.size and id not in codec.added):
            if is_text and len(run := list(ids)) > 2:
                self.runs.append((len(run), list(_breaks(run, codec.encode(codec.decode(run))))))

    def add(self, other: Trial) -> None:
        self.rows += other.rows
        self.counts += other.counts
        self.edges += other.edges
        self.runs += other.runs
        self.first_window = self.first_window or other.first_window

    def quote(self) -> str:
        return self.codec.decode([id for id in self.first_window[:16] if id < self.codec.size])[:60]

    def objection(self) -> str | None:
        """Why this tokenizer cannot have made the rows, if it cannot."""
        return self._stray_ids() or self._changed_ids() or self._other_frame() or self._no_common_ids()

    def _stray_ids(self) -> str | None:
        strays = {id: count for id, count in self.counts.items() if id >= self.codec.size}
        share = sum(strays.values()) / (self.counts.total() or 1)
        # Added tokens follow the last id without a gap, and another vocabulary's ids lie scattered.
        reach = max(4 * len(strays), _MOST_ADDED)
        is_scattered = len(strays) >= _MANY_IDS and max(strays) - self.codec.size > reach
        return f"{share:.0%} of the ids are no token of it" if is_scattered and share > _STRAY_SHARE else None

    def _changed_ids(self) -> str | None:
        breaks = [each for _, own in self.runs for each in own]
        seams = {id for id, _ in Counter(id for each in breaks for id in set(each)).most_common(_SEAM_IDS)}
        # Each run may have one more break, where a prompt meets its answer.
        excess = sum(max(sum(map(seams.isdisjoint, own)) - 1, 0) for _, own in self.runs)
        rate = _SUSPECT_RATE if self._lacks_frame() else _TELLING_RATE
        by_chance = sum(rate * length - 1 + math.exp(-rate * length) for length, _ in self.runs)
        if excess <= by_chance + 3 * math.sqrt(by_chance) + 3:
            return None
        share = sum(len(each) - 1 for each in breaks) / sum(length for length, _ in self.runs)
        return f"{share:.1%} of the ids change when their text is encoded again"

    def _lacks_frame(self) -> bool:
        return bool(self.codec.frame) and not all(self.counts[id] for id in self.codec.frame)

    def _other_frame(self) -> str | None:
        """Two ordinary tokens stand around every row and nowhere else, as [CLS] and [SEP] do."""
        if self.rows < _ENOUGH_ROWS:
            return None
        (first, last), rows = self.edges.most_common(1)[0]
        only_there = self.counts[first] + self.counts[last] <= 2 * self.rows
        is_pair = 0 < abs(first - last) <= 2  # Special tokens are neighbours in their vocabulary.
        if rows < _NEARLY_ALL * self.rows or not (only_there and is_pair):
            return None
        are_its_own = any(id in self.codec.added or id >= self.codec.size for id in (first, last))
        if are_its_own or self.codec.decode([first]).strip() in _OPENING_SIGNS:
            return None
        return f"the rows begin with {first} and end with {last}, which look like another's special tokens"

    def _no_common_ids(self) -> str | None:
        """A Unigram vocabulary begins with spaces, stops and endings, which any varied text is full of."""
        if not (self.codec.is_unigram and self._lacks_frame()) or len(self.counts) < _VARIED_TEXT:
            return None
        codec = self.codec
        # Bytes and reserved pieces, such as <0x0A>, may come first.
        pieces = (
            id for id in range(codec.size) if id not in codec.added and (codec.token(id) or "<")[0] != "<"
        )
        common = sum(self.counts[id] for id in islice(pieces, _COMMON_IDS))
        is_lacking = common < _LEAST_COMMON_SHARE * self.counts.total()
        return "its special tokens and its commonest ones hardly occur" if is_lacking else None


def _breaks(ids: Ids, again: Sequence[int]) -> Iterator[Ids]:
    """The ids that did not come back, place by place, each time with the id before them.

    That one may be what makes the seam. The two ends do not count, as rows are cut there.
    """
    if ids == again:
        return
    kept, stop = set(pairwise(again)), 0
    for is_kept, pairs in groupby(pairwise(ids), kept.__contains__):
        start, stop = stop, stop + len(list(pairs))
        if not is_kept:  # The pairs from `start` to `stop` are gone, so the ids between them have changed.
            first = start + 1 + _LONGEST_BREAK * (start == 0)
            last = max(stop, start + 2) - _LONGEST_BREAK * (stop == len(ids) - 1)
            yield from (
                ids[at - 1 : min(at + _LONGEST_BREAK, last)] for at in range(first, last, _LONGEST_BREAK)
            )
