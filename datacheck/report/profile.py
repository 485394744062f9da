"""A column's profile in a report, typed as in `contents`."""

from __future__ import annotations

from datacheck.records import record


@record
class Histogram:
    edges: list[float]  # one more than there are counts
    counts: list[int]


@record(kw_only=True)
class VocabularySpan:
    first: int | None = None
    last: int | None = None
    size: int


@record
class FrequentId:
    id: int | str
    count: int
    raw: str | None  # what the id stood for, where that is known
    reserved: list[str] | None = None


@record
class CountedIds:
    ids: list[int | str]
    counts: list[int]


@record
class MagnitudeCounts:
    """Numbers by the step of 1, 1.5, 2, 3, 4, 6, ... that they reach, seen from 0."""

    steps: list[float]
    counts: list[int]


@record
class ReservedShares:
    """Of the values, for each kind of reserved id that the column has."""

    null: float | None = None
    unseen: float | None = None
    padding: float | None = None


@record
class LengthLimits:
    min: int | None
    max: int | None


@record
class LengthProfile:
    min: int
    max: int
    mean: float
    limits: LengthLimits
    histogram: Histogram


@record
class ColumnProfile:
    values: int
    nulls: int
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    distinct: int | None = None
    coverage: float | None = None
    vocabulary: VocabularySpan | None = None
    top: list[FrequentId] | None = None
    shares: ReservedShares | None = None
    histogram: Histogram | None = None
    lengths: LengthProfile | None = None
    next_top: CountedIds | None = None  # the most frequent after `top`
    magnitudes: MagnitudeCounts | None = None
    times: Histogram | None = None  # of timestamps, in seconds since 1970
    empty_lists: int | None = None
