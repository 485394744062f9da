"""Gates that hold for each DATA, partition or file, and the partitions that must be there."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import groupby, islice
from typing import TYPE_CHECKING

from datacheck.check.result import Result
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.measures.base import Summaries
from datacheck.measures.gates import GateSummary, judge_gates
from datacheck.schema.declaration import Declaration
from datacheck.schema.spec import GateSpec, PartitionSpec
from datacheck.storage.partitions import Partition

if TYPE_CHECKING:
    from datacheck.inputs.partition_filter import PartitionFilter

# By their digits: how times without separators are spelled, and a step that skips none.
_COMPACT_TIMES = {
    6: ("%Y%m", timedelta(days=1)),
    8: ("%Y%m%d", timedelta(days=1)),
    10: ("%Y%m%d%H", timedelta(hours=1)),
}
_SCOPES_NAMED = 20  # for one column's gates
_MISSING_NAMED, _MISSING_COUNTED = 10, 10_000

Place = Mapping[str | None, str]  # of a file: the name of its scope for each `per`


def place_of(part: DataFile, dataset: Dataset) -> Place:
    return {"data": dataset.data_of(part), "partition": dataset.partition_of(part), "file": part.name}


class GateSums:
    """What the gates need of each scope. With `whole`, those without a `per` are judged here too."""

    def __init__(self, schema: Declaration, *, whole: bool = False) -> None:
        self._schema = schema
        gates = [
            schema.spec.rows,
            *(each for name in schema.standalone_keys for each in _gates_of(schema, name)),
        ]
        self._sums: dict[str | None, dict[str, Result]] = {
            gate.per: defaultdict(Result) for gate in gates if gate and (gate.per or whole)
        }

    @property
    def has_gates(self) -> bool:
        return bool(self._sums)

    def add(self, place: Place, rows: int, summaries: Summaries) -> None:
        for per, scopes in self._sums.items():
            sums = scopes[place.get(per, "")]
            sums.rows += rows
            for key, summary in of_gates(summaries).items():
                sums.add_summary(key, summary)

    def findings(self, types: Mapping[str, str]) -> Iterator[Finding]:
        failed: dict[str | None, list[Finding]] = defaultdict(list)
        for per, scopes in self._sums.items():
            for scope, sums in sorted(scopes.items()):
                for finding in judge_gates(self._schema, types, sums.summaries, sums.rows, per):
                    failed[finding.column].append(replace(finding, file=scope or None))
        for findings in failed.values():
            *named, last = findings[:_SCOPES_NAMED]
            more = len(findings) - _SCOPES_NAMED
            yield from named
            yield replace(last, message=f"{last.message} {more:,} more fail too.") if more > 0 else last


def of_gates(summaries: Summaries) -> Summaries:
    return {key: summary for key, summary in summaries.items() if isinstance(summary, GateSummary)}


def _gates_of(schema: Declaration, name: str) -> list[GateSpec | None]:
    spec = schema.column(name)
    return [spec.share, spec.mean, spec.nulls, spec.distinct] if spec else []


def missing_partitions(
    schema: Declaration, found: Iterable[Partition], wanted: PartitionFilter | None = None
) -> Iterator[Finding]:
    """`found` are those of the files that have rows."""
    values: dict[str, set[str]] = defaultdict(set)
    for key, text in (pair for partition in found for pair in partition):
        if text is not None:
            values[key].add(text)
    for key, spec in (schema.spec.partitions or {}).items():
        if spec is None:
            continue
        is_filtered = wanted is not None and key in wanted.keys
        lacking = list(islice(_lacking(spec, values[key]), _MISSING_COUNTED))
        if wanted and is_filtered:  # Of the others, this run has seen nothing.
            kept = wanted.kept([((key, text),) for text in lacking]) if wanted.keys == [key] else set()
            lacking = [text for text in lacking if ((key, text),) in kept]
        if not values[key]:
            yield Finding.error("missing_partition", f"No partition {key}=... has rows.", column=key)
        elif lacking:
            more = len(lacking) - _MISSING_NAMED
            others = (
                f" and {'at least ' * (len(lacking) == _MISSING_COUNTED)}{more:,} more" if more > 0 else ""
            )
            named = ", ".join(f"{key}={text}" for text in lacking[:_MISSING_NAMED])
            yield Finding.error("missing_partition", f"There are no rows for {named}{others}.", column=key)


def _lacking(spec: PartitionSpec, texts: Collection[str]) -> Iterator[str]:
    integers = {int(text) for text in texts if re.fullmatch(r"-?\d{1,19}", text)}
    if spec.values is not None:
        return (
            str(value)
            for value in spec.values
            if value not in (texts if isinstance(value, str) else integers)
        )
    if (compact := _lacking_compact_times(spec, texts)) is not None:
        return compact
    days = {day for day in map(_day_number, texts) if day is not None}
    ends = [end for end in (spec.min, spec.max) if end is not None]
    has_days = isinstance(ends[0], str) if ends else not integers
    low, high = (_day_number(end) if isinstance(end, str) else end for end in (spec.min, spec.max))
    there = days if has_days else integers
    known = [*there, *(end for end in (low, high) if end is not None)]
    span = (
        range(min(known) if low is None else low, (max(known) if high is None else high) + 1) if known else ()
    )
    return (str(date.fromordinal(each) if has_days else each) for each in span if each not in there)


def _lacking_compact_times(spec: PartitionSpec, texts: Collection[str]) -> Iterator[str] | None:
    """For days such as 20260131, and such months and hours. None unless every value and end is one."""
    ends = [None if end is None else re.sub(r"(?<=\d)-", "", str(end)) for end in (spec.min, spec.max)]
    known = {*texts, *filter(None, ends)}
    if not texts or len(sizes := set(map(len, known))) > 1 or (size := min(sizes)) not in _COMPACT_TIMES:
        return None
    form, step = _COMPACT_TIMES[size]
    try:
        times = {text: datetime.strptime(text, form) for text in known}
    except ValueError:
        return None
    if not all(1970 <= time.year < 2100 and time.strftime(form) == text for text, time in times.items()):
        return None
    first, last = times[ends[0] or min(known)], times[ends[1] or max(known)]
    every = ((first + steps * step).strftime(form) for steps in range((last - first) // step + 1))
    return (text for text, _ in groupby(every) if text not in texts)


def _day_number(text: str) -> int | None:
    try:
        return date.fromisoformat(text).toordinal()
    except ValueError:
        return None
