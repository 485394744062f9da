"""The times, intervals and regular expressions that a check spells as text."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import pyarrow as pa

from datacheck.columns import compute as pc
from datacheck.columns.arrays import text_scalar

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NANOSECONDS = {
    name + plural: nanoseconds
    for names, nanoseconds in [
        ("ns nanosecond", 1),
        ("us microsecond", 10**3),
        ("ms millisecond millisec", 10**6),
        ("s sec second", 10**9),
        ("m min minute", 60 * 10**9),
        ("h hour", 3_600 * 10**9),
        ("d day", 86_400 * 10**9),
        ("w week", 7 * 86_400 * 10**9),
    ]
    for name in names.split()
    for plural in ("", "s" * (len(name) > 2))
}
_INTERVAL_PART = re.compile(r"\s*(\d{1,30})\s*([a-z]+)\s*,?")

# Arrow's engine, RE2, gives these escapes only their ASCII meaning. Each is the inside of a [class].
_UNICODE_CLASSES = {
    "d": r"\p{Nd}",
    "D": r"\P{Nd}",
    "w": r"\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}",
    "W": r"\p{S}\p{Z}\p{C}\p{No}\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}",
    "s": r"\t-\r\x85\p{Z}",
    "S": r"\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}",
}
_SAME_IN_ASCII = {r"\d", r"\D", r"\w", r"\W"}  # and far quicker to compile as they are
_PATTERN_PIECE = re.compile(r"\\u[\da-fA-F]{4}|\\.|\[:\^?\w+:\]|\[\^?\]?|&&|--|~~|.", re.DOTALL)


def microseconds_at(text: str) -> int | None:
    """Since 1970, of a date or a time in ISO 8601. One without a zone is in UTC."""
    padded = re.sub(r"(?<=[-: T])(\d)(?=[-:. T]|$)", r"0\1", text)
    try:
        moment = datetime.fromisoformat(padded)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def interval(text: str) -> tuple[int, int]:
    """Its seconds, as an integer and the number of its digits that follow the point."""
    parts = _INTERVAL_PART.findall(text.lower())
    if (
        not parts
        or _INTERVAL_PART.sub("", text.lower())
        or any(unit not in _NANOSECONDS for _, unit in parts)
    ):
        raise ValueError(
            f"{text!r:.60} is no interval. Give whole weeks, days, hours, minutes or seconds, "
            "as in '1 day 12 hours'; months and years vary in length"
        )
    nanoseconds = sum(int(count) * _NANOSECONDS[unit] for count, unit in parts)
    scale = next(digits for digits in (0, 3, 6, 9) if nanoseconds % 10 ** (9 - digits) == 0)
    return nanoseconds // 10 ** (9 - scale), scale


@lru_cache(maxsize=256)
def arrow_pattern(pattern: str, *, for_ascii: bool = False) -> str:
    """A regular expression as Arrow must be given it. Raises ValueError if Arrow cannot follow it."""
    pieces, in_class = [], False
    for piece in _PATTERN_PIECE.findall(pattern):
        is_bracket = piece.startswith("[") and not piece.endswith(":]")
        if in_class and (is_bracket or piece in ("&&", "--", "~~")):
            raise ValueError(f"the pattern {pattern!r:.60} has {piece} in a class; put a backslash before it")
        in_class = is_bracket or (in_class and piece != "]")
        if for_ascii and piece in _SAME_IN_ASCII:
            pieces.append(piece)
        elif piece.startswith("\\") and (members := _UNICODE_CLASSES.get(piece[1:])):
            pieces.append(members if in_class else f"[{members}]")
        else:
            pieces.append(rf"\x{{{piece[2:]}}}" if piece.startswith(r"\u") and piece[2:] else piece)
    try:
        pc.match_substring_regex(text_scalar(""), "".join(pieces))
    except pa.ArrowInvalid as error:
        raise ValueError(f"the pattern {pattern!r:.60} cannot be used: {error!s:.200}") from None
    return "".join(pieces)
