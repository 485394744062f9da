"""What moved between two runs, and whether it moved too far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from datacheck.errors import UsageError
from datacheck.records import record
from datacheck.report.contents import Contents, Status, VocabularyPrint
from datacheck.report.drift.distances import column_distance
from datacheck.report.drift.samples import ColumnSample
from datacheck.report.plain_data import to_plain_data
from datacheck.report.profile import ColumnProfile, ReservedShares
from datacheck.report.refits import VocabularyChange, change_between, recorded_in
from datacheck.report.words import listed
from datacheck.storage import Location

_FORMAT = 1

# The option that bounds each measure's `change`, and whether only a rise counts.
THRESHOLDS = {
    "rows": ("--max-rows-change", False),
    "bad_share": ("--max-bad-increase", True),
    "vocabulary": ("--same-vocabularies", False),
    "unseen_share": ("--max-unseen-increase", True),
    "coverage": ("--max-coverage-change", False),
    "mean_length": ("--max-length-change", False),
    "frequent_ids": ("--max-top-shift", False),
}
RELATIVE = {"rows", "mean_length"}
_PROFILED = {"unseen_share", "coverage", "mean_length", "frequent_ids"}


@dataclass
class Move:
    measure: str
    column: str | None
    rule: str | None
    a: Any  # None where that run lacks it
    b: Any
    change: float | None  # None where it has no size, or no finite one
    exceeded: bool = False
    vocabulary: VocabularyChange | None = None  # how one differs that both runs have


@record
class ComparedRun:
    status: Status
    complete: bool
    profiled: bool
    ended: str


@record
class Comparison:
    """What moved between two runs. Its fields are the keys that `datacheck compare --json` prints."""

    version: int
    exceeded: bool
    a: ComparedRun
    b: ComparedRun
    thresholds: dict[str, float]
    changes: list[Move]


def compare_runs(
    a: Contents, b: Contents, limits: Mapping[str, float], outs: Sequence[Location | None] = (None, None)
) -> Comparison:
    """`limits` has a bound for some of the measures in `THRESHOLDS`. `outs` are the runs' folders."""
    moves = [*_counts(a, b), *_vocabularies(a, b, outs), *_profiles(a, b), *_distributions(a, b)]
    for measure, limit in limits.items():
        judged = [move for move in moves if move.measure == measure]
        _refuse_unmeasured(measure, judged, {"OUT_A": a, "OUT_B": b})
        for move in judged:
            move.exceeded = _exceeds(move, limit)
    first, second = (
        ComparedRun(run.status, run.complete, run.profile is not None, run.run.ended) for run in (a, b)
    )
    exceeded, changes = any(move.exceeded for move in moves), list(filter(_has_moved, moves))
    return Comparison(_FORMAT, exceeded, first, second, dict(limits), changes)


def _has_moved(move: Move) -> bool:
    if move.vocabulary:
        return move.vocabulary.kind != "same"
    return bool(move.a != move.b if move.change is None else move.change)


def _exceeds(move: Move, limit: float) -> bool:
    if move.vocabulary:
        return not move.vocabulary.keeps_meaning
    if move.change is None:
        return _has_moved(move)
    _, only_rises = THRESHOLDS[move.measure]
    return round(move.change if only_rises else abs(move.change), 12) > limit  # 0.3 - 0.2 is within 0.1


def _refuse_unmeasured(measure: str, moves: Sequence[Move], runs: Mapping[str, Contents]) -> None:
    option, _ = THRESHOLDS[measure]
    for name, report in runs.items():
        if not report.complete and measure != "vocabulary":
            raise UsageError(f"{option} needs whole runs, but {name} stopped early.")
        if measure in _PROFILED and report.profile is None:
            raise UsageError(f"{option} needs a profile, but {name} was validated without --profile.")
    words = measure.replace("_", " ")
    if not moves:
        raise UsageError(f"{option} has nothing to judge: neither run records any column's {words}.")
    if measure in _PROFILED and (lone := [move.column or "" for move in moves if None in (move.a, move.b)]):
        raise UsageError(f"{option} cannot judge {listed(lone, 5)}: only one run measured the {words}.")


def _move(measure: str, column: str | None, a: Any, b: Any, rule: str | None = None) -> Move:
    change = None
    if isinstance(a, int | float) and isinstance(b, int | float):
        change = ((b - a) / a if a else None) if measure in RELATIVE else b - a
    return Move(measure, column, rule, a, b, change)


def _counts(a: Contents, b: Contents) -> Iterator[Move]:
    yield _move("rows", None, a.rows.total, b.rows.total)
    yield _move("files", None, len(a.files), len(b.files))
    before, after = (run.rows.bad / max(run.rows.total, 1) for run in (a, b))
    yield _move("bad_share", None, before, after)
    rates = _violation_rates(a), _violation_rates(b)
    for key in rates[0] | rates[1]:
        yield _move("violation_share", key[0], rates[0].get(key, 0.0), rates[1].get(key, 0.0), key[1])
    codes = [{(each.column, each.code): each.severity for each in run.findings[::-1]} for run in (a, b)]
    for column, code in codes[0] | codes[1]:
        yield Move("finding", column, code, codes[0].get((column, code)), codes[1].get((column, code)), None)
    for name in a.columns | b.columns:
        yield _move("column", name, *("checked" if name in run.columns else None for run in (a, b)))


def _violation_rates(report: Contents) -> dict[tuple[str, str], float]:
    """One rule may both warn and fail, by two declarations, and then marks the same rows."""
    rates: dict[tuple[str, str], float] = {}
    for each in report.violations:
        key = each.column, each.rule
        rates[key] = max(rates.get(key, 0.0), each.rows / report.rows.total)
    return rates


def _vocabularies(a: Contents, b: Contents, outs: Sequence[Location | None]) -> Iterator[Move]:
    first, second = recorded_in(a, outs[0]), recorded_in(b, outs[1])
    for name in first | second:
        change = change_between(first[name], second[name]) if name in first and name in second else None
        before, after = (_meaning(run.vocabularies.get(name)) for run in (a, b))
        yield Move("vocabulary", name, None, before, after, None, vocabulary=change)


def _meaning(vocabulary: VocabularyPrint | None) -> Any:
    """What a category file is called does not bear on what the ids mean."""
    return vocabulary and to_plain_data(replace(vocabulary, category_file=None, reading=None))


def _profiles(a: Contents, b: Contents) -> Iterator[Move]:
    if a.profile is None or b.profile is None:
        return
    absent = ColumnProfile(0, 0)
    columns = {
        name: (a.profile.get(name, absent), b.profile.get(name, absent)) for name in a.profile | b.profile
    }
    figures = {name: (_figures(first), _figures(second)) for name, (first, second) in columns.items()}
    for measure in _figures(absent):
        for name, (before, after) in figures.items():
            if before[measure] is not None or after[measure] is not None:
                yield _move(measure, name, before[measure], after[measure])
    for name, (first, second) in columns.items():
        ids_before, ids_after = ([each.id for each in column.top or ()] or None for column in (first, second))
        if ids_before or ids_after:
            shift = _shift(first, second) if ids_before and ids_after else None
            yield Move("frequent_ids", name, None, ids_before, ids_after, shift)


def _distributions(a: Contents, b: Contents) -> Iterator[Move]:
    """By the measures that `--baseline` uses."""
    before, after = a.profile or {}, b.profile or {}
    for name in filter(after.__contains__, before):
        first, second = ColumnSample(before[name], a.rows.total), ColumnSample(after[name], b.rows.total)
        yield _move("nulls", name, first.nulls.share, second.nulls.share)
        yield Move("distance", name, None, None, None, column_distance(first, second).size)


def _figures(column: ColumnProfile) -> dict[str, Any]:
    shares, lengths = column.shares or ReservedShares(), column.lengths
    return {
        "range": None if column.min is None else [column.min, column.max],
        "mean": None if column.vocabulary else column.mean,
        "length_range": lengths and [lengths.min, lengths.max],
        "mean_length": lengths and lengths.mean,
        "distinct": column.distinct,
        "coverage": column.coverage,
        "unseen_share": shares.unseen,
        "null_share": shares.null,
        "padding_share": shares.padding,
    }


def _shift(first: ColumnProfile, second: ColumnProfile) -> float:
    """The least share of the values that must have moved between ids, as far as the frequent ids tell.

    An id that one run does not list can there be at most as frequent as the last that it lists.
    """
    (a, a_unlisted), (b, b_unlisted) = _top_shares(first), _top_shares(second)
    differences = [
        b.get(id, min(b_unlisted, a.get(id, 0))) - a.get(id, min(a_unlisted, b.get(id, 0))) for id in a | b
    ]
    return max(sum(each for each in differences if each > 0), -sum(each for each in differences if each < 0))


def _top_shares(column: ColumnProfile) -> tuple[dict[Any, float], float]:
    shares = {each.id: each.count / column.values for each in column.top or ()}
    return shares, min(shares.values()) if (column.distinct or 0) > len(shares) else 0.0
