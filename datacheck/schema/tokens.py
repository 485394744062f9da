"""A column of token ids with all that is declared around it, in the schema or by the trainer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from datacheck.columns.column import Columns
from datacheck.columns.shape import Shape, number_type
from datacheck.records import record
from datacheck.schema.declaration import Declaration
from datacheck.schema.spec import ColumnSpec, LabelsSpec

IGNORED_LABEL = -100
PAST_ANY_TOKENIZER = 2**24


@record
class LabelColumn:
    """`labels_of`, with its defaults filled in."""

    name: str
    kind: str = "causal"
    ignore: int = IGNORED_LABEL
    shift: int = 0
    min_targets: int = 1

    @classmethod
    def of(cls, name: str, spec: LabelsSpec) -> LabelColumn:
        given = {key: value for key, value in vars(spec).items() if key != "column" and value is not None}
        return cls(name, **given)


@record
class TokenColumn:
    name: str
    known: range | None = None  # the ids that every vocabulary of the column spans
    is_text: bool = False  # whether a tokenizer made it
    padding: int | None = None
    start: int | None = None
    ends: tuple[int, ...] = ()
    unknown: int | None = None
    mask: str | None = None
    labels: LabelColumn | None = None
    followers: tuple[str, ...] = ()  # the columns that have an element for each token

    @property
    def mere_padding(self) -> int | None:
        """The padding id, unless it also has a meaning in the text."""
        return None if self.padding in (self.start, self.unknown, *self.ends) else self.padding

    @property
    def must_learn_end(self) -> bool:
        return bool(self.ends) and self.labels is not None and self.labels.kind == "causal"

    @property
    def lists(self) -> list[str]:
        """Its own name, and those of its mask and its labels."""
        return [self.name, *filter(None, [self.mask, self.labels.name if self.labels else None])]

    def fits(self, columns: Columns) -> bool:
        """Whether these columns have all of its lists, as a later file or a broken batch may not."""
        if not all(name in columns for name in self.lists):
            return False
        forms = {(columns[name].depth, columns[name].rows) for name in self.lists}
        return len(forms) == 1 and columns[self.name].depth in ((1,) if len(self.lists) > 1 else (0, 1))


def is_list_of_numbers(shape: Shape | None) -> bool:
    return shape is not None and shape.depth == 1 and number_type(shape.type) is not None


def known_ids(declarations: Sequence[Declaration], name: str) -> range | None:
    spans = [own.ids for each in declarations if (own := each.vocabulary_of(name)) and own.ids]
    return range(max(ids.start for ids in spans), min(ids.stop for ids in spans)) if spans else None


def token_columns(declarations: Sequence[Declaration], shapes: Mapping[str, Shape]) -> dict[str, TokenColumn]:
    """Each column that has `special` or that a key refers to. Where declarations differ, the first holds."""
    found: dict[str, TokenColumn] = {}

    def column(name: str) -> TokenColumn:
        if name not in found:
            specs = [spec for each in declarations if (spec := each.column(name))]
            found[name] = _with_special_ids(TokenColumn(name, known_ids(declarations, name)), specs)
        return found[name]

    for name, spec in _specs(declarations, shapes):
        if spec.special:
            column(name)
        for followed in spec.token_columns:
            found[followed] = replace(column(followed), followers=(*column(followed).followers, name))
        if not is_list_of_numbers(shapes[name]):
            continue
        if spec.mask_of and not column(spec.mask_of).mask:
            found[spec.mask_of] = replace(column(spec.mask_of), mask=name)
        if spec.labels_of and not (ids := column(spec.labels_of.column or name)).labels:
            found[ids.name] = replace(ids, labels=LabelColumn.of(name, spec.labels_of))
    return found


def _specs(declarations: Sequence[Declaration], names: Iterable[str]) -> list[tuple[str, ColumnSpec]]:
    return [(name, spec) for each in declarations for name in names if (spec := each.column(name))]


def _with_special_ids(column: TokenColumn, specs: Sequence[ColumnSpec]) -> TokenColumn:
    def first(values: Iterable[Any]) -> Any:
        return next((value for value in values if value is not None), None)

    special = [spec.special for spec in specs if spec.special]
    padding = first(spec.padding.id for spec in specs if spec.padding)
    return replace(
        column,
        is_text=bool(special),
        padding=padding if isinstance(padding, int) else None,
        start=first(each.start for each in special),
        ends=first(each.end for each in special) or (),
        unknown=first(each.unknown for each in special),
    )


def usable_token_columns(
    declarations: Sequence[Declaration], shapes: Mapping[str, Shape]
) -> list[TokenColumn]:
    """Those that are there, as lists of numbers or as one stream of them."""
    usable = []
    for ids in token_columns(declarations, shapes).values():
        if is_list_of_numbers(shape := shapes.get(ids.name)):
            usable.append(ids)
        elif shape and not shape.depth and number_type(shape.type) is not None:
            usable.append(replace(ids, mask=None, labels=None, followers=()))
    return usable
