"""What a hint may propose: a setting that the schema can take, and that the trainer can live with."""

from __future__ import annotations

from collections.abc import Sequence

from datacheck.plan.contract import Contract
from datacheck.schema.spec import ColumnSpec


def trainer_specs(contracts: Sequence[Contract], column: str) -> list[ColumnSpec]:
    return [spec for each in contracts if each.trainer and (spec := each.trainer.column(column))]


def trainer_refuses(contracts: Sequence[Contract], column: str, value: int | str) -> bool:
    """Whether the value is outside the trainer's own table or bounds, which no key of a schema widens."""
    tables = [table for each in contracts if each.trainer and (table := each.trainer.vocabulary_of(column))]
    if any(value not in table for table in tables):
        return True
    return not isinstance(value, str) and any(
        (spec.min is not None and value < spec.min) or (spec.max is not None and value > spec.max)
        for spec in trainer_specs(contracts, column)
    )


def size_that_fits(contracts: Sequence[Contract], column: str, largest: int) -> int | None:
    """None where the vocabulary is not declared by its size, or the trainer's table has no such row."""
    specs = [each.schema.column(column) for each in contracts]
    sized = [spec.vocabulary for spec in specs if spec and spec.vocabulary and spec.vocabulary.size]
    firsts = {vocabulary.first or 0 for vocabulary in sized}
    if len(sized) < len(specs) or len(firsts) != 1 or trainer_refuses(contracts, column, largest):
        return None
    return largest - firsts.pop() + 1


def longest_for_trainer(contracts: Sequence[Contract], column: str) -> int | None:
    limits = [spec.length[0].max for spec in trainer_specs(contracts, column) if spec.length]
    return min((limit for limit in limits if limit is not None), default=None)


def has_fixed_length(contracts: Sequence[Contract], column: str) -> bool:
    specs = [each.schema.column(column) for each in contracts]
    levels = [spec.length[0] for spec in specs if spec and spec.length]
    return any(level.max is not None and level.min == level.max for level in levels)
