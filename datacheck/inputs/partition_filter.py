"""`--partitions`: a condition on the values of partitions, written as a check."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

import pyarrow as pa

from datacheck.columns.arrow import columns_of
from datacheck.columns.shape import shapes_of
from datacheck.errors import UsageError
from datacheck.records import record
from datacheck.rules.sql import SqlEvaluator
from datacheck.schema.conditions import parse_condition
from datacheck.storage.partitions import Partition, typed

_NAME = "--partitions"


@record
class PartitionFilter:
    condition: str

    def __post_init__(self) -> None:
        try:
            keys = self.keys
        except ValueError as error:
            raise UsageError(f"{_NAME}: {error}") from None
        if not keys:
            raise UsageError(f"{_NAME} names no partition column. Write, for example: day >= '2026-01-02'")

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(parse_condition(self.condition).columns()))

    def kept(self, partitions: Iterable[Partition]) -> set[Partition]:
        """Those where it holds, and those that lack one of its columns, which cannot be ruled out."""
        keys, distinct = self.keys, set(partitions)
        known = [each for each in distinct if dict(each).keys() >= set(keys)]
        if not known:
            return distinct
        texts = {key: [dict(each)[key] for each in known] for key in keys}
        problems = []
        # A folder's name has no type, so each reading is tried until the condition fits one.
        for reading in _as_spelled, _with_dates, _as_text:
            try:
                rows = pa.record_batch({key: reading(values) for key, values in texts.items()})
                shapes = list(shapes_of(rows.schema))
                # A check passes where it is NULL, and a filter does not.
                evaluator = SqlEvaluator(_NAME, f"COALESCE(({self.condition}\n), FALSE)", shapes)
            except ValueError as error:
                problems.append(error)
            else:
                return distinct - {
                    known[row] for row in evaluator.failing_rows(columns_of(rows.column, shapes))
                }
        raise UsageError(f"{_NAME} does not fit the partitions' values: {problems[0]}")


def _as_spelled(texts: Sequence[str | None]) -> pa.Array:
    values = [typed(text, as_text=False) for text in texts]
    types = {value.type for value in values if value.is_valid}
    type = pa.float64() if types == {pa.int64(), pa.float64()} else types.pop() if len(types) == 1 else None
    return _as_text(texts) if type is None else pa.array([value.as_py() for value in values], type)


def _with_dates(texts: Sequence[str | None]) -> pa.Array:
    for type in pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"):
        with suppress(pa.ArrowInvalid):
            return _as_text(texts).cast(type)
    return _as_spelled(texts)


def _as_text(texts: Sequence[str | None]) -> pa.Array:
    return pa.array(texts, pa.string())
