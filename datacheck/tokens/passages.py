"""The decoded text around an offender, with the tokens that are learned told from the others."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from datacheck.records import record

if TYPE_CHECKING:
    from datacheck.tokens.codec import Codec

_REACH = 12  # tokens on each side


@record
class TextSource:
    """Where the text is for a column that has an element for each token."""

    ids: str
    labels: str | None
    ignore: int
    shift: int


@record
class TextRun:
    """Neighbouring tokens of one kind, decoded."""

    text: str
    learned: bool
    offends: bool


def passage(
    codec: Codec,
    source: TextSource,
    ids: Sequence[Any],
    labels: Sequence[Any] | None,
    position: int | None,
    *,
    from_the_end: bool = False,
    whole: bool = False,
) -> list[TextRun]:
    """Of one row. Without a `position` it shows one end of the row."""
    if position is not None:
        start = position - _REACH
    else:
        start = _without_padding(ids) - 2 * _REACH if from_the_end else 0
    start = 0 if whole else max(start, 0)
    stop = len(ids) if whole else min(start + 2 * _REACH + 1, len(ids))

    def kind(at: int) -> tuple[bool, bool]:
        label = at - source.shift
        is_learned = (
            labels is not None and 0 <= label < len(labels) and labels[label] not in (None, source.ignore)
        )
        return is_learned, at == position

    runs, at = [], start
    for (is_learned, offends), places in groupby(range(start, stop), kind):
        # Decoded alone, a run would lose the space that it begins with.
        end = at + len(list(places))
        context = max(at - _REACH, start)
        before, text = (_decode(codec, ids[context:until]) for until in (at, end))
        shared = len(os.path.commonprefix([before, text]))  # noqa: RUF071  # These are no paths.
        runs.append(TextRun(text[shared:], is_learned, offends))
        at = end
    more = [TextRun("…", False, False)]
    return more * (start > 0) + runs + more * (stop < len(ids))


def _without_padding(ids: Sequence[Any]) -> int:
    """The length up to the first of the equal ids that end the row."""
    length = len(ids)
    while length > 1 and ids[length - 2] == ids[-1]:
        length -= 1
    return length


def _decode(codec: Codec, ids: Sequence[Any]) -> str:
    def is_token(id: Any) -> bool:
        return isinstance(id, int | float) and float(id).is_integer() and codec.token(int(id)) is not None

    def pieces() -> Iterator[str]:
        for are_tokens, run in groupby(ids, is_token):
            own = list(run)
            yield codec.decode(list(map(int, own))) if are_tokens else "".join(f"<{id}>" for id in own)

    return "".join(pieces())
