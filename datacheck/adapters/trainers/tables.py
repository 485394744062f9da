"""`tables` and `features`: which column is looked up in which table, for trainers that are plain code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from datacheck.adapters.trainers.base import Draft, some
from datacheck.errors import did_you_mean
from datacheck.schema.parsing import Spec


class Feature(Spec):
    table: str | None = None  # may be left out where there is one table, or one of the column's name

    @classmethod
    def read_with(cls, given: Any, read: Callable[[Any], Self]) -> Self:
        """A name stands for the table."""
        return read({"table": given} if isinstance(given, str) else given)


F = TypeVar("F", bound=Feature)


def lookups(
    draft: Draft, tables: Mapping[str, Any], features: Mapping[str, F] | None, plain: F
) -> list[tuple[str, F, str]]:
    """Each column, its settings and its table. Without `features`, tables and columns pair by name."""
    if features:
        return [(column, each, _table_of(draft, tables, column, each)) for column, each in features.items()]
    found = {name: next(filter(draft.finds, _spellings(name)), None) for name in tables}
    if idle := [name for name, column in found.items() if column is None]:
        draft.depends_on_data = "A table that no feature names serves the column of its own name."
        if draft.facts.has_data:
            draft.warn(
                f"No column is known to be looked up in {some(idle)}. "
                "Map columns to tables under `model.features`, as in {history: items}."
            )
    return [(column, plain, name) for name, column in found.items() if column is not None]


def _spellings(table: str) -> tuple[str, ...]:
    """A module's path such as `towers.user` also answers to its last step, and to its tensor's name."""
    return table, table.rpartition(".")[2], f"{table}.weight"


def _table_of(draft: Draft, tables: Mapping[str, Any], column: str, feature: Feature) -> str:
    if feature.table is None and len(tables) == 1:
        return next(iter(tables))
    wanted = feature.table or column
    found = [wanted] if wanted in tables else [name for name in tables if wanted in _spellings(name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise draft.mistake(f"features.{column}", f"{wanted!r} may be any of the tables {some(found)}.")
    advice = did_you_mean(wanted, tables) or f" The tables are {some(tables) or 'missing'}."
    raise draft.mistake(f"features.{column}", f"there is no table {wanted!r}.{advice}")


def rows_of(module: Any) -> Any:
    """PyTorch's own tables go by their weight, which may have been replaced. Others may hold only a shard."""
    shape: Any = module.weight.shape if type(module).__module__ == "torch.nn.modules.sparse" else ()
    return shape[0] if len(shape) == 2 else getattr(module, "num_embeddings", None)


def check_padding_idx(draft: Draft, column: str, table: str, rows: int, padding_idx: int | None) -> None:
    """PyTorch and Paddle count a negative `padding_idx` from the end of the table."""
    spec = draft.facts.schema.column(column)
    if padding_idx is None or not -rows <= padding_idx < rows:
        return
    row = padding_idx % rows
    if padding_idx < 0 and (note := draft.notes.get((column, "out_of_vocabulary"))):
        remark = f"padding_idx={padding_idx} means row {row}, and does not make the id {padding_idx} legal."
        draft.note(column, f"{note} {remark}", "out_of_vocabulary")
    if spec and spec.padding and spec.padding.id != row:
        draft.warn(
            f"{draft.facts.schema.source} pads with {spec.padding.id!r}, but the padding row of {table} "
            f"in {draft.source} is {row}.",
            column,
        )


def check_padding_row(draft: Draft, table: str, rows: int, padding_idx: int | None) -> None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        message = f"The padding_idx {padding_idx} is no row of {table}, which has {rows:,}."
        draft.fail(message, code="padding_outside_vocabulary")


def declare_offsets(
    draft: Draft, column: str, offsets: str | None, include_last: bool | None, consequence: str
) -> list[str]:
    """Hold the named offsets, or else those that the schema declares, to the table's convention."""
    schema = draft.facts.schema
    declared = {
        name: spec.offsets.include_last
        for name in schema.names
        if (spec := schema.column(name)) and spec.offsets and spec.offsets.of == column
    }
    names = [offsets] if offsets else list(declared)
    for name in names:
        if include_last is None and name not in declared:
            problem = "its table needs `include_last_offset`, as the two conventions look alike."
            raise draft.mistake(f"features.{column}.offsets", problem)
        if include_last is None:
            draft.column(name)
        elif declared.get(name, include_last) != include_last:
            ours, theirs = ("has no", "expects one") if include_last else ("has a", "expects none")
            message = f"In {schema.source} it {ours} closing offset, but {draft.source} {theirs}."
            draft.fail(message, name)
        else:
            draft.column(name, offsets={"of": column, "include_last": include_last})
        draft.note(name, consequence, "offsets_start", "offsets_order", "offsets_end")
    return names
