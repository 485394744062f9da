"""What moved between two runs, and whether it moved too far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from datacheck.errors import UsageError
from datacheck.report.words import Document, listed

FORMAT = 1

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
    change: float | None = None  # None where it has no size, or no finite one
    exceeded: bool = False


def compare(a: Document, b: Document, limits: Mapping[str, float]) -> dict[str, Any]:
    """`limits` has a bound for some of the measures in `THRESHOLDS`."""
    moves = [*_counts(a, b), *_vocabularies(a, b), *_profiles(a, b)]
    for measure, limit in limits.items():
        judged = [move for move in moves if move.measure == measure]
        _refuse_unmeasured(measure, judged, {"OUT_A": a, "OUT_B": b})
        for move in judged:
            move.exceeded = _exceeds(move, limit)
    return {
        "version": FORMAT,
        "exceeded": any(move.exceeded for move in moves),
        "a": _identity(a),
        "b": _identity(b),
        "thresholds": dict(limits),
        "changes": [asdict(move) for move in moves if _has_moved(move)],
    }


def _identity(report: Document) -> dict[str, Any]:
    return {
        "status": report["status"],
        "complete": report["complete"],
        "profiled": "profile" in report,
        "ended": report["run"].get("ended"),
    }


def _has_moved(move: Move) -> bool:
    return bool(move.a != move.b if move.change is None else move.change)


def _exceeds(move: Move, limit: float) -> bool:
    if move.change is None:
        return _has_moved(move)
    _, only_rises = THRESHOLDS[move.measure]
    return round(move.change if only_rises else abs(move.change), 12) > limit  # 0.3 - 0.2 is within 0.1


def _refuse_unmeasured(measure: str, moves: Sequence[Move], runs: Mapping[str, Document]) -> None:
    option, _ = THRESHOLDS[measure]
    for name, report in runs.items():
        if not report["complete"] and measure != "vocabulary":
            raise UsageError(f"{option} needs whole runs, but {name} stopped early.")
        if measure in _PROFILED and "profile" not in report:
            raise UsageError(f"{option} needs a profile, but {name} was validated without --profile.")
    words = measure.replace("_", " ")
    if not moves:
        raise UsageError(f"{option} has nothing to judge: neither run records any column's {words}.")
    if measure in _PROFILED and (lone := [move.column or "" for move in moves if None in (move.a, move.b)]):
        raise UsageError(f"{option} cannot judge {listed(lone, 5)}: only one run measured the {words}.")


def _move(measure: str, column: str | None, a: Any, b: Any, rule: str | None = None) -> Move:
    change = None
    if isinstance(a, int | float) and isinstance(b, int | float):
        change = b - a if measure not in RELATIVE else (b - a) / a if a else None
    return Move(measure, column, rule, a, b, change)


def _counts(a: Document, b: Document) -> Iterator[Move]:
    yield _move("rows", None, a["rows"]["total"], b["rows"]["total"])
    yield _move("files", None, len(a["files"]), len(b["files"]))
    yield _move("bad_share", None, *(run["rows"]["bad"] / max(run["rows"]["total"], 1) for run in (a, b)))
    rates = _violation_rates(a), _violation_rates(b)
    for key in rates[0] | rates[1]:
        yield _move("violation_share", key[0], rates[0].get(key, 0.0), rates[1].get(key, 0.0), key[1])
    codes = [
        {(each["column"], each["code"]): each["severity"] for each in run["findings"][::-1]} for run in (a, b)
    ]
    for key in codes[0] | codes[1]:
        yield Move("finding", key[0], key[1], codes[0].get(key), codes[1].get(key))
    for name in a["columns"] | b["columns"]:
        yield _move("column", name, *("checked" if name in run["columns"] else None for run in (a, b)))


def _violation_rates(report: Document) -> dict[tuple[str, str], float]:
    """One rule may both warn and fail, by two declarations, and then marks the same rows."""
    rates: dict[tuple[str, str], float] = {}
    for each in report["violations"]:
        key = each["column"], each["rule"]
        rates[key] = max(rates.get(key, 0.0), each["rows"] / report["rows"]["total"])
    return rates


def _vocabularies(a: Document, b: Document) -> Iterator[Move]:
    first, second = a.get("vocabularies", {}), b.get("vocabularies", {})
    for name in first | second:
        yield Move("vocabulary", name, None, _meaning(first.get(name)), _meaning(second.get(name)))


def _meaning(vocabulary: Document | None) -> Document | None:
    """What a category file is called does not bear on what the ids mean."""
    return vocabulary and {key: value for key, value in vocabulary.items() if key != "category_file"}


def _profiles(a: Document, b: Document) -> Iterator[Move]:
    if "profile" not in a or "profile" not in b:
        return
    columns = {name: [run["profile"].get(name, {}) for run in (a, b)] for name in a["profile"] | b["profile"]}
    figures = {name: (_figures(first), _figures(second)) for name, (first, second) in columns.items()}
    for measure in _figures({}):
        for name, (first, second) in figures.items():
            if first[measure] is not None or second[measure] is not None:
                yield _move(measure, name, first[measure], second[measure])
    for name, (first, second) in columns.items():
        tops = [[each["id"] for each in column.get("top", ())] or None for column in (first, second)]
        if any(tops):
            yield Move(
                "frequent_ids", name, None, tops[0], tops[1], _shift(first, second) if all(tops) else None
            )


def _figures(column: Document) -> dict[str, Any]:
    shares, lengths = column.get("shares", {}), column.get("lengths", {})
    return {
        "range": [column["min"], column["max"]] if "min" in column else None,
        "mean": None if "vocabulary" in column else column.get("mean"),
        "length_range": [lengths["min"], lengths["max"]] if lengths else None,
        "mean_length": lengths.get("mean"),
        "distinct": column.get("distinct"),
        "coverage": column.get("coverage"),
        **{f"{kind}_share": shares.get(kind) for kind in ("unseen", "null", "padding")},
    }


def _shift(first: Document, second: Document) -> float:
    """The least share of the values that must have moved between ids, as far as the frequent ids tell.

    An id that one run does not list can there be at most as frequent as the last that it lists.
    """
    (a, a_unlisted), (b, b_unlisted) = _top_shares(first), _top_shares(second)
    differences = [
        b.get(id, min(b_unlisted, a.get(id, 0))) - a.get(id, min(a_unlisted, b.get(id, 0))) for id in a | b
    ]
    return max(sum(each for each in differences if each > 0), -sum(each for each in differences if each < 0))


def _top_shares(column: Document) -> tuple[dict[Any, float], float]:
    shares = {each["id"]: each["count"] / column["values"] for each in column["top"]}
    return shares, min(shares.values()) if column["distinct"] > len(shares) else 0.0
