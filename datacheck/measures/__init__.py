"""Sums over the whole data set, and the findings that they lead to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from datacheck.columns.shape import Shape
from datacheck.findings import Finding
from datacheck.measures.base import Measure, Summaries
from datacheck.measures.capacity import TableKeys, capacity_measures, judge_capacities
from datacheck.measures.gates import Average, DistinctValues, gate_measures, judge_gates
from datacheck.measures.profile import Profile, profilers
from datacheck.measures.unseen import unseen_measures
from datacheck.schema.declaration import Declaration

__all__ = ["Measure", "Summary", "judge", "measures_for", "settled"]

# Each kind adds with `+`, and pydantic can write it as JSON for `--resume`.
Summary = Average | DistinctValues | Profile | TableKeys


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
        *unseen_measures(declarations, shapes),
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
