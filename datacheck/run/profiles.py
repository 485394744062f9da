"""A column's profile as `report.json` holds it, set against what is declared of the column."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from datacheck.measures.profile import Profile
from datacheck.measures.raw_values import raw_values
from datacheck.measures.runs import Run
from datacheck.schema.categorify import Categories
from datacheck.schema.declaration import Declaration
from datacheck.schema.vocabulary import Vocabulary

_TOP = 20


def describe(name: str, profile: Profile, declarations: Sequence[Declaration]) -> dict[str, Any]:
    described: dict[str, Any] = {"values": profile.values, "nulls": profile.nulls}
    numbers, runs = profile.all_values()
    if numbers:
        described |= numbers.extremes()
    if runs is not None:
        described |= _ids(name, runs, declarations, is_list=profile.lengths is not None)
    if numbers:
        described["histogram"] = numbers.histogram()
    if profile.lengths:
        limits = _length_limits(name, declarations)
        described["lengths"] = profile.lengths.extremes() | {
            "limits": limits,
            "histogram": profile.lengths.histogram(),
        }
    return described


def _ids(name: str, runs: list[Run], declarations: Sequence[Declaration], *, is_list: bool) -> dict[str, Any]:
    vocabulary = next(filter(None, (each.vocabulary_of(name) for each in declarations)), None)
    categories = next(filter(None, (each.categories_of(name) for each in declarations)), None)
    described: dict[str, Any] = {"distinct": sum(map(len, runs))}
    if vocabulary:
        ids = None if any(run.kind == "text" for run in runs) else vocabulary.ids
        size = vocabulary.strings.size if ids is None and vocabulary.strings else vocabulary.size
        described["coverage"] = sum(_members(run, vocabulary) for run in runs) / size
        described["vocabulary"] = ({"first": ids[0], "last": ids[-1]} if ids else {}) | {"size": size}
    if runs:
        described["top"] = _top(runs, categories, vocabulary)
        if reserved := _reserved_ids(name, declarations, categories, is_list=is_list):
            for entry in described["top"]:
                if kinds := [kind for kind, ids in reserved.items() if entry["id"] in ids]:
                    entry["reserved"] = kinds
            total = sum(run.total for run in runs)
            described["shares"] = {
                kind: sum(run.count_of(ids) for run in runs) / total for kind, ids in reserved.items()
            }
    return described


def _members(run: Run, vocabulary: Vocabulary) -> int:
    if run.kind == "text":
        return int(np.count_nonzero(vocabulary.strings.holds(run.ids))) if vocabulary.strings else 0
    if vocabulary.ids is None:
        return 0
    inside = (run.ids >= vocabulary.ids.start) & (run.ids < vocabulary.ids.stop)
    return int(
        np.count_nonzero(vocabulary.members.holds_bits(run.ids[inside]) if vocabulary.members else inside)
    )


def _top(
    runs: list[Run], categories: Categories | None, vocabulary: Vocabulary | None
) -> list[dict[str, Any]]:
    candidates = [entry for run in runs for entry in run.most_frequent(_TOP)]
    top = sorted(candidates, key=lambda entry: (-entry[1], isinstance(entry[0], bytes), entry[0]))[:_TOP]
    raw = (
        raw_values([id for id, _ in top if isinstance(id, int)], categories, vocabulary) if categories else {}
    )
    return [
        {"id": id, "count": count, "raw": raw.get(id)}
        if isinstance(id, int)
        else {"id": id.decode(errors="backslashreplace"), "count": count, "raw": None}
        for id, count in top
    ]


def _reserved_ids(
    name: str, declarations: Sequence[Declaration], categories: Categories | None, *, is_list: bool
) -> dict[str, Collection[int | str]]:
    reserved: dict[str, Collection[int | str]] = {}
    if categories:
        reserved = {"null": categories.null, "unseen": categories.unseen}
        # Before NVTabular 23.06 the id 0 may also stand for null, and is padding only in a list.
        if is_list or categories.padding != categories.null:
            reserved["padding"] = categories.padding
    for declaration in reversed(declarations):
        if (spec := declaration.column(name)) and spec.padding and spec.padding.id is not None:
            reserved["padding"] = (spec.padding.id,)
    return reserved


def _length_limits(name: str, declarations: Sequence[Declaration]) -> dict[str, int | None]:
    declared = [spec.length for each in declarations if (spec := each.column(name)) and spec.length]
    outermost = [levels[0] for levels in declared if levels[0]]
    return {
        "min": max((level.min for level in outermost if level.min is not None), default=None),
        "max": min((level.max for level in outermost if level.max is not None), default=None),
    }
