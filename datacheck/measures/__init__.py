"""Sums over the whole data set, and the findings that they lead to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from datacheck.columns.shape import Shape
from datacheck.findings import Finding
from datacheck.measures.base import Measure, Summaries
from datacheck.measures.capacity import TableKeys, capacity_measures, judge_capacities
from datacheck.measures.gates import Average, gate_measures, judge_gates
from datacheck.measures.profile import Profile, profile_key, profilers
from datacheck.run.profiles import describe
from datacheck.schema.declaration import Declaration

__all__ = ["Measure", "Summary", "judge", "measures_for", "report_sections", "settled"]

# Each kind adds with `+`, and pydantic can write it as JSON for `--resume`.
Summary = Average | Profile | TableKeys


def measures_for(
    declarations: Sequence[Declaration],
    shapes: Mapping[str, Shape],
    findings: list[Finding],
    *,
    profile: bool,
) -> list[Measure]:
    """For these declared columns. One that cannot be measured adds to `findings`."""
    return [
        *gate_measures(declarations[0], shapes, findings),
        *capacity_measures(declarations, shapes),
        *(profilers(declarations, shapes) if profile else ()),
    ]


def settled(summaries: Summaries) -> set[str]:
    """The keys whose summary no further data can change, so that their measures need not be taken."""
    return {
        key
        for key, summary in summaries.items()
        if isinstance(summary, TableKeys) and all(keys.exceeded for keys in summary.gpus)
    }


def judge(
    declarations: Sequence[Declaration], types: Mapping[str, str], summaries: Summaries, rows: int
) -> Iterator[Finding]:
    """Once the whole data set is summed up. `types` has the stored type of each declared column."""
    yield from judge_gates(declarations[0], types, summaries, rows)
    yield from judge_capacities(declarations, summaries)


def report_sections(
    declarations: Sequence[Declaration], types: Mapping[str, str], summaries: Summaries, threads: int = 1
) -> dict[str, Any]:
    """What the summaries add to the top level of `report.json`."""
    profiles = {
        name: summary for name in types if isinstance(summary := summaries.get(profile_key(name)), Profile)
    }
    if not profiles:
        return {}
    with ThreadPoolExecutor(threads) as pool:  # each column has its last and largest merges still to do
        described = pool.map(partial(describe, declarations=declarations), profiles, profiles.values())
        return {"profile": dict(zip(profiles, described, strict=True))}
