"""A Parquet part as the page screen sees it: from declared columns to leaves, and back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, Protocol

import pyarrow as pa

from datacheck.columns.shape import Shape, shapes_of
from datacheck.inputs.candidates import screened_batches
from datacheck.inputs.part import Batch
from datacheck.inputs.row_group import RowGroup
from datacheck.lazy import cached_property
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.plan.plan import Plan
from datacheck.rules import NotNull
from datacheck.screen.base import (
    ClearedFile,
    FileScreen,
    GateQuestion,
    Left,
    Outcome,
    Screen,
    Suspects,
    Target,
)
from datacheck.screen.extension import native
from datacheck.screen.host import HostFileScreen, HostScreen


class _PagedPart(Protocol):
    file: ParquetDecoder

    def row_group(self, number: int) -> RowGroup: ...


class PageScreen:
    """pyarrow decodes a top-level field as a whole, so all leaves of a declared field are screened."""

    def __init__(
        self, plan: Plan, file: ParquetDecoder, pages: Screen, questions: Mapping[str, GateQuestion]
    ) -> None:
        self._walk = PageWalk(file)
        self._unscreened: dict[str, str] = {}
        self._structs: dict[str, tuple[str, int]] = {}  # for a declared struct: a leaf in it, and its depth
        rules_of = plan.rules_by_column()

        fields = {plan.shapes[name].field for name in plan.columns if name not in plan.keyed}
        targets = {
            leaf.name: replace(
                leaf, rules=tuple(rules_of.get(leaf.name, ())), question=questions.get(leaf.name)
            )
            for field in sorted(fields & self._walk.leaves.keys())
            for leaf in self._walk.leaves[field]
        }
        for name in plan.columns:
            shape = plan.shapes[name]
            if name in plan.unstored:
                self._unscreened[name] = Left.PARTITION
            elif name in plan.keyed or shape.field not in self._walk.leaves:
                self._unscreened[name] = Left.NESTED_TYPE
            elif name not in targets and (proxy := _proxy_for(shape, targets.values(), plan)):
                targets[proxy.name] = replace(proxy, rules=(*proxy.rules, *rules_of.get(name, ())))
                self._structs[name] = proxy.name, shape.depth
            elif name not in targets:
                self._unscreened[name] = Left.NESTED_TYPE
        # For each leaf that is screened only as a part of its struct: the declared columns of that struct.
        self._undeclared = {
            leaf: [name for name in plan.columns if plan.shapes[name].field == targets[leaf].field]
            for leaf in targets.keys() - plan.columns
        }
        self._pages = pages.prepare(file.footer.schema, list(targets.values())) if targets else None

    def screen(self, part: _PagedPart, group: int, skip: Mapping[str, str]) -> Outcome:
        file, skipped = part.file, {**self._unscreened, **skip}
        skipped |= {leaf: skipped[name] for name, (leaf, _) in self._structs.items() if name in skipped}
        outcome = self._pages.screen(file.source, file.footer, group, skipped) if self._pages else Outcome()
        outcome.left = skipped | outcome.left
        self._from_leaves_to_columns(outcome, file.group_rows[group])
        return outcome

    def clear_files(self, like: _PagedPart, files: Mapping[str, int]) -> list[ClearedFile]:
        """As `HostFileScreen.clear_files`."""
        if self._unscreened or not isinstance(self._pages, HostFileScreen):
            return [[]] * len(files)
        cleared = self._pages.clear_files(like.file.source, like.file.footer, files)
        for rows, outcome in chain.from_iterable(cleared) if self._structs or self._undeclared else ():
            self._from_leaves_to_columns(outcome, rows)
        return cleared

    def _from_leaves_to_columns(self, outcome: Outcome, rows: int) -> None:
        for name, (leaf, depth) in self._structs.items():
            _share_verdict(outcome, leaf, name, None if depth else rows)
        for leaf, declared in self._undeclared.items():
            outcome.cleared.pop(leaf, None)
            # pyarrow may refuse the candidates of such a leaf, so its struct has to be decoded.
            if suspects := outcome.narrowed.get(leaf):
                for name in outcome.cleared.keys() & declared:
                    outcome.narrowed[name] = Suspects(outcome.cleared.pop(name), suspects.rows)

    def batches(
        self,
        part: _PagedPart,
        group: int,
        shapes: Collection[Shape],
        outcome: Outcome,
        *,
        every_row: bool,
        keeps_rows: bool,
    ) -> Iterator[Batch]:
        return screened_batches(
            part.row_group(group), shapes, outcome, self._walk.trails, every_row, keeps_rows
        )


class PageWalk:
    """Screens without rules, to learn where rows lie. It serves all files with the columns of `like`."""

    def __init__(self, like: ParquetDecoder) -> None:
        self._schema, self.leaves = like.footer.schema, _leaves_by_field(like)

    def trails(self, file: ParquetDecoder, group: int, fields: Collection[int]) -> dict[int, Any]:
        """As `Outcome.trails`, for those leaves of these top-level fields that pyarrow is sure to decode."""
        if native is None:
            return {}
        skip = {leaf.name for field in self.leaves.keys() - fields for leaf in self.leaves[field]}
        return self._screen.screen(file.source, file.footer, group, skip).trails

    @cached_property
    def _screen(self) -> FileScreen:
        targets = [leaf for leaves in self.leaves.values() for leaf in leaves]
        return HostScreen(most_candidates=lambda rows: 0).prepare(self._schema, targets)


def _leaves_by_field(file: ParquetDecoder) -> dict[int, list[Target]]:
    """Without rules. A field is missing if one of its names is not its alone."""
    shapes = list(shapes_of(file.schema))
    uses = Counter(shape.name for shape in shapes)
    ambiguous = {shape.field for shape in shapes if uses[shape.name] > 1}
    types = file.schema.types
    leaves: dict[int, list[Target]] = defaultdict(list)
    for shape in shapes:
        if shape.field not in ambiguous and not pa.types.is_struct(shape.type):
            index = file.leaves[shape.field].start + len(leaves[shape.field])
            leaves[shape.field].append(
                Target(shape.name, index, types[shape.field], (), shape.path, shape.field)
            )
    return dict(leaves)


def _proxy_for(struct: Shape, targets: Collection[Target], plan: Plan) -> Target | None:
    """A leaf that can bear a struct's rules, as it has the same lists and is null wherever the struct is."""
    inside = [
        target
        for target in targets
        if target.field == struct.field
        and target.path[: len(struct.path)] == struct.path
        and struct.depth in (0, plan.shapes[target.name].depth)
    ]
    return max(inside, key=lambda leaf: sum(isinstance(rule, NotNull) for rule in leaf.rules), default=None)


def _share_verdict(outcome: Outcome, leaf: str, struct: str, values: int | None) -> None:
    """`values` is the struct's own number of them, where that differs from the leaf's."""
    if leaf in outcome.cleared:
        outcome.cleared[struct] = values or outcome.cleared[leaf]
    elif suspects := outcome.narrowed.get(leaf):
        outcome.narrowed[struct] = replace(suspects, values=values or suspects.values)
    else:
        outcome.left.setdefault(struct, outcome.left[leaf])
