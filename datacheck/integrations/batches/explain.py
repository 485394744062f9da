"""All that is wrong with a batch, found on the host, so that it reads the same from every device."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from datacheck.check import judge
from datacheck.check.result import EXAMPLES, Example, Result, Tally
from datacheck.findings import Finding
from datacheck.inputs.live.features import Reading
from datacheck.inputs.live.rows import stored_reads
from datacheck.plan.plan import Plan
from datacheck.rules.backend import CpuBackend


@dataclass
class Explanation:
    result: Result = field(default_factory=Result)  # Its `rows` reach as far as the last bad one.
    findings: list[Finding] = field(default_factory=list)
    hints: dict[tuple[str, str], str] = field(default_factory=dict)  # by column and reason
    unchecked: set[str] = field(default_factory=set)  # features whose split could not be followed


def explain(plan: Plan, reading: Reading) -> Explanation:
    features, unchecked = reading.features, set(reading.broken)
    faults = []
    for split in reading.splits:
        faults += (own := list(reading.split_on_host(split).faults()))
        if any(fault.reason != "empty_bag" for fault in own):
            unchecked |= {split.name, *(name for name, feature in features.items() if feature.split is split)}
    # One fault has one reason: counts that come from a broken split prove nothing more.
    faults += [fault for fault in reading.faults if not (faults and unchecked) or not fault.is_derived]

    reads = {rule: stored_reads(plan, rule) for rule in plan.rules}
    runnable = {
        rule: names
        for rule, names in reads.items()
        if unchecked.isdisjoint(names) and len({features[name].rows for name in names}) < 2
    }
    columns = {name: reading.column_on_host(name) for name in set().union(*runnable.values())}
    for store in {plan.keyed[name] for rule in runnable for name in rule.reads if name in plan.keyed}:
        columns |= store.unpack(columns)
    found = judge.locate(plan, runnable, columns, CpuBackend())
    tallies = [breach.tally(plan, None, 0) for breach in judge.breaches(found, columns)]

    explanation = Explanation(findings=reading.findings)
    explanation.result.values.update(
        {name: len(columns[name].values) for name in plan.keyed if name in columns}
    )
    explanation.unchecked = unchecked
    for fault in faults:
        examples = [
            Example(None, int(row), None, None if value is None else str(value))
            for row, value in zip(fault.rows[:EXAMPLES], fault.values, strict=False)
        ]
        count = len(fault.rows)
        tallies.append(
            Tally(fault.column, fault.reason, fault.severity, fault.declared, count, count, 0, examples)
        )
        if fault.hint:
            explanation.hints[fault.column, fault.reason] = fault.hint
    for tally in tallies:
        explanation.result.add(Result(tallies={tally.key: tally}))
    bad = [judge.condemned(found), *(fault.rows for fault in faults if fault.severity == "error")]
    rows = np.unique(np.concatenate(bad))
    explanation.result.bad, explanation.result.rows = len(rows), int(rows.max(initial=-1)) + 1
    return explanation
