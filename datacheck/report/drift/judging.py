"""From a run's profile and those of its baselines to `drift` findings and their charts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from statistics import median

from datacheck.findings import Finding, Severity
from datacheck.records import record
from datacheck.report.drift.distances import column_distance
from datacheck.report.drift.history import ColumnHistory
from datacheck.report.drift.samples import ColumnSample
from datacheck.report.drift.shapes import shares_for
from datacheck.report.drift.signs import Symptom, first_symptom, row_symptom
from datacheck.report.drifted import Drift
from datacheck.report.profile import ColumnProfile
from datacheck.report.refits import Recorded
from datacheck.report.words import percent
from datacheck.storage import Location

_TOO_SMALL = 0.1  # of the usual rows. Chance would let such a baseline excuse anything.


@record
class Baseline:
    name: str
    rows: int
    profile: Mapping[str, ColumnProfile]
    vocabularies: Recorded = field(default_factory=dict)
    out: Location | None = None


def judge_drift(
    profile: Mapping[str, ColumnProfile],
    rows: int,
    baselines: Sequence[Baseline],
    limits: Mapping[str, float],
) -> Iterator[tuple[Finding, Drift | None]]:
    """`limits` has the `drift.max` of the columns that declare one."""
    usual = median(each.rows for each in baselines)
    baselines = [each for each in baselines if each.rows >= _TOO_SMALL * usual]
    if symptom := row_symptom(rows, [each.rows for each in baselines]):
        names = [each.name for each in baselines]
        yield _finding(None, symptom.message), Drift(None, "rows", None, names, symptom.figures)
    if profile and not any(name in each.profile for each in baselines for name in profile):
        yield _finding(None, "The baselines have none of these columns. Are they of other data?"), None
    for name, column in profile.items():
        if having := [each for each in baselines if name in each.profile]:
            yield from _judge_column(name, ColumnSample(column, rows), having, limits.get(name))
        elif name in limits:
            yield _finding(name, "No baseline has this column, so its `drift.max` was not judged."), None


def _judge_column(
    name: str, now: ColumnSample, baselines: Sequence[Baseline], limit: float | None
) -> Iterator[tuple[Finding, Drift]]:
    history = ColumnHistory(now, [ColumnSample(each.profile[name], each.rows) for each in baselines])
    symptom = first_symptom(history)
    if symptom is None and limit is None:
        return
    # Times, counters and dates are new in every run, which is no drift.
    is_new_anyway = (history.advances or history.is_set_for_each_run) and not (
        symptom and symptom.sign in ("scale", "collapsed")
    )
    distance = min(column_distance(now, run, of_values=not is_new_anyway) for run in history.baselines)
    severity: Severity = "warning"
    message = symptom.message if symptom else ""
    if limit is not None and distance.size > limit and (symptom or distance.excess):
        severity, symptom = "error", symptom or Symptom("distribution", "")
        past = f"Its distance from the nearest baseline is {percent(distance.size)}"
        message = f"{past}, past the `drift.max` of {percent(limit)}. {message}".rstrip()
    if symptom:
        names, shares = [each.name for each in baselines], shares_for(symptom.sign, history)
        drift = Drift(name, symptom.sign, distance.size, names, symptom.figures, shares)
        yield _finding(name, message, severity), drift


def _finding(column: str | None, message: str, severity: Severity = "warning") -> Finding:
    return Finding("drift", severity, None, column, message)
