"""`--baseline`: earlier runs, read before the scan and set against this run after it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from datacheck.credentials import without_credentials
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.report.drift.judging import Baseline, judge_drift
from datacheck.report.drifted import Drift
from datacheck.report.profile import ColumnProfile
from datacheck.report.refits import recorded_in
from datacheck.report.report import Report
from datacheck.storage import Pathlike, locate

Baselines: TypeAlias = "Report | Pathlike | Iterable[Report | Pathlike] | None"


def load_baselines(given: Baselines, filesystem: Any = None) -> tuple[Baseline, ...]:
    """They are held in memory, so the run may go on to replace one of them."""
    runs = [given] if isinstance(given, Report | str | os.PathLike) else list(given or ())
    baselines: list[Baseline] = []
    for place, run in enumerate(runs, 1):
        baseline = _load(run, place, filesystem)
        # A run that is given twice would pass for two that agree perfectly.
        if not any((each.rows, each.profile) == (baseline.rows, baseline.profile) for each in baselines):
            baselines.append(baseline)
    return tuple(baselines)


def _load(run: Report | Pathlike, place: int, filesystem: Any) -> Baseline:
    if isinstance(run, Report):
        contents, out = run._contents, run._out
        name = contents.run.out or f"report {place}"
    elif isinstance(run, str | os.PathLike):
        location = locate(run, filesystem)
        name = without_credentials(os.fspath(run))
        try:
            loaded = Report.load(location)
            contents, out = loaded._contents, loaded._out
        except (UsageError, PermissionError) as error:
            raise UsageError(f"--baseline: {error}") from None
    else:
        raise UsageError(f"A baseline is a Report or an output folder, not {type(run).__name__}.")
    if not contents.complete:
        raise UsageError(f"--baseline: {name} stopped early, so it describes only a part of its data.")
    if not contents.rows.total:
        raise UsageError(f"--baseline: {name} had no rows, so there is nothing to compare with.")
    if contents.profile is None:
        raise UsageError(f"--baseline: {name} has no profile. Validate its data again with --profile.")
    return Baseline(name, contents.rows.total, contents.profile, recorded_in(contents, out), out)


def drift_from(
    baselines: Sequence[Baseline],
    profile: Mapping[str, ColumnProfile],
    rows: int,
    limits: Mapping[str, float],
) -> tuple[list[Finding], list[Drift]]:
    """The findings of a whole run, and what the page draws of them. `limits` has each `drift.max`."""
    judged = list(judge_drift(profile, rows, baselines, limits)) if baselines and rows else []
    return [finding for finding, _ in judged], [drift for _, drift in judged if drift]
