"""All that is worked out once for the files that share a layout of columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pyarrow as pa

from datacheck.check.repair import Repairer
from datacheck.measures import Measure
from datacheck.parquet.decoder import ParquetDecoder
from datacheck.plan.contract import Contract
from datacheck.plan.plan import plan_for_schema
from datacheck.rules import Rule
from datacheck.screen.base import Outcome, Screen, Target

_LONGEST_REST = 16


class Layout:
    def __init__(
        self,
        contract: Contract,
        file: ParquetDecoder,
        partition_fields: Sequence[pa.Field],
        screen: Screen | None,
        *,
        profile: bool,
        repair: bool,
    ) -> None:
        unstored = [field.name for field in partition_fields]
        self.stored = len(file.schema)  # the number of fields; those of the partition follow
        self.schema = pa.schema([*file.schema, *partition_fields])
        self.plan = plan = plan_for_schema(contract, self.schema, unstored=unstored, profile=profile)
        self.repairer = Repairer(plan, unstored) or None if repair else None
        self.fields = sorted(
            {shape.field for shape in plan.stored_for(plan.columns)} & set(range(self.stored))
        )

        self.rules_of: dict[str, list[Rule]] = defaultdict(list)
        for rule in plan.rules:
            if rule not in plan.evaluators:
                self.rules_of[rule.column].append(rule)

        # Why a column is decoded whatever the screen could say.
        self._never: dict[str, str] = {
            name: "read by a check" for rule in plan.evaluators for name in rule.reads
        }
        targets = []
        for name in plan.columns:
            shape = plan.shapes[name]
            if shape.field >= self.stored:
                self._never[name] = "partition column"
            elif screen is None:
                self._never[name] = "no screen"
            elif shape.path or name in plan.keyed or len(file.leaves[shape.field]) != 1:
                self._never[name] = "struct"
            else:
                type = file.schema.field(shape.field).type
                targets.append(Target(name, file.leaves[shape.field].start, type, tuple(self.rules_of[name])))
        self._screen = screen.prepare(file.footer.schema, targets) if screen and targets else None
        self._rests: dict[str, tuple[int, int]] = {}  # row groups that a column still sits out, of how many

    def screen(self, file: ParquetDecoder, group: int, measures: Iterable[Measure]) -> Outcome:
        """What is cleared, and why each other declared column is not."""
        skipped = self._never | {measure.column: "measured" for measure in measures}
        for name, (remaining, rest) in list(self._rests.items()):
            if remaining:
                self._rests[name] = remaining - 1, rest
                skipped.setdefault(name, "recently dirty")
        outcome = self._screen.screen(file.source, file.footer, group, skipped) if self._screen else Outcome()
        for name in outcome.cleared.keys() & list(self._rests):
            self._rests.pop(name, None)
        return Outcome(outcome.cleared, skipped | outcome.left)

    def found_dirty(self, name: str) -> None:
        """Screening and then decoding costs more than decoding, so a column that stays dirty sits out."""
        if name not in self._rests:
            self._rests[name] = 0, 0
        elif not self._rests[name][0]:
            rest = min(2 * self._rests[name][1] + 1, _LONGEST_REST)
            self._rests[name] = rest, rest
