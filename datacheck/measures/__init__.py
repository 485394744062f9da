"""Sums over the whole data set, and the findings that they lead to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from datacheck.backends.arrow import Shape
from datacheck.findings import Finding
from datacheck.measures.base import Measure, Summaries
from datacheck.measures.gates import Average, gate_measures, judge_gates
from datacheck.schema.declaration import Declaration

__all__ = ["Measure", "Summary", "judge", "measures_for", "report_sections"]

# Each kind adds with `+`, and pydantic can write it as JSON for `--resume`.
Summary = Average


def measures_for(
    declarations: Sequence[Declaration],
    shapes: Mapping[str, Shape],
    findings: list[Finding],
    *,
    profile: bool,
) -> list[Measure]:
    """For these declared columns. One that cannot be measured adds to `findings`."""
    return list(gate_measures(declarations[0], shapes, findings))


def judge(
    declarations: Sequence[Declaration], types: Mapping[str, str], summaries: Summaries, rows: int
) -> Iterator[Finding]:
    """Once the whole data set is summed up. `types` has the stored type of each declared column."""
    yield from judge_gates(declarations[0], types, summaries, rows)


def report_sections(
    declarations: Sequence[Declaration], types: Mapping[str, str], summaries: Summaries
) -> dict[str, Any]:
    """What the summaries add to the top level of `report.json`."""
    return {}
