"""A live batch as a part, and all that follows from its names and types."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pyarrow as pa

from datacheck.columns.shape import Shape, shapes_of
from datacheck.inputs.live.arrays import HOST, Importer
from datacheck.inputs.live.bags import Bags
from datacheck.inputs.live.candidates import narrow_to_rows, rows_on_host
from datacheck.inputs.live.features import Reading
from datacheck.inputs.live.leaves import Leaves
from datacheck.inputs.live.rows import uneven_rows
from datacheck.inputs.live.screen import ArrayScreen
from datacheck.inputs.live.survey import BatchSurvey
from datacheck.inputs.part import Batch, Fault, Part, PartScreen
from datacheck.plan.contract import Contract
from datacheck.plan.declaring import contract_in_memory
from datacheck.plan.plan import Plan, make_plan
from datacheck.rules.backend import DeviceChoice
from datacheck.rules.offsets import OffsetsRule
from datacheck.schema.declaration import Declaration
from datacheck.screen.base import GateQuestion, Outcome, Screen


class BatchLayout:
    """Worked out once for the batches that have the same features."""

    def __init__(
        self, declaration: Declaration | None, model: Any, leaves: Leaves, device: DeviceChoice
    ) -> None:
        survey = BatchSurvey(leaves, Contract(declaration) if declaration else None, device)
        declaration = declaration and survey.sparing_weights(declaration)
        contract = contract_in_memory(declaration, model, survey.columns)
        # A trainer's adapter needs the features, and what it declares shapes them in turn: first it ties
        # flat ids to their offsets, and then, seeing lists, it ties the weights to those.
        for _ in range(2 if contract.trainer else 0):
            survey = BatchSurvey(leaves, contract, device)
            contract = contract_in_memory(declaration, model, survey.columns)

        self.schema = survey.columns()
        self.plan = plan = _plan(contract, survey)
        read = [*plan.columns, *(name for rule in plan.rules for name in rule.reads)]
        stored = {shape.name for shape in plan.stored_for(read)}
        self._names = [name for name in plan.shapes if name in stored]
        self._ties = survey.ties
        needed = stored | {name for tie in survey.ties for name in (tie.name, tie.of)}
        self._readers = [reader for reader, names in survey.readers if not needed.isdisjoint(names)]
        found = [*contract.lint(), *survey.advised(plan.findings), *survey.widened(contract)]
        self.findings = [contract.excused(finding) for finding in found]

        self.device = "cpu"
        self._seen: list[Any] | None = None

    def read(self, leaves: Leaves, device: DeviceChoice) -> LivePart | None:
        """None if the batch's types or devices are not those of the first."""
        importer = Importer(device)
        reading, items = Reading(importer), leaves.items
        for reader in self._readers:
            reader.read(items, reading)
        features = reading.features
        if self._seen is None:
            self.device = "gpu" if any(each.home != HOST for each in features.values()) else "cpu"
            self._seen = importer.seen
        elif self._seen != importer.seen:
            return None
        for tie in self._ties:
            tie.apply(reading)
        reading.rows = {name: features[name].rows for name in self._names}
        if len(row_counts := set(reading.rows.values())) < 2:
            return LivePart(self.schema, reading, max(row_counts, default=0))
        if not reading.broken:
            reading.derived_faults += uneven_rows(self.plan, reading)
        counted = Counter(rows for name, rows in reading.rows.items() if name not in reading.uncounted)
        return LivePart(self.schema, reading, counted.most_common(1)[0][0] if counted else max(row_counts))


def _plan(contract: Contract, survey: BatchSurvey) -> Plan:
    # The fields of a struct are features already.
    plan = make_plan(contract, [shape for shape in shapes_of(survey.columns()) if not shape.path])
    splitting = {tie.name for tie in survey.ties if isinstance(tie, Bags)}  # Their splits check them.
    plan.declared = {
        rule: words
        for rule, words in plan.declared.items()
        if not (isinstance(rule, OffsetsRule) and rule.column in splitting)
    }
    plan.declared |= dict.fromkeys(survey.finite_weights(contract, plan.columns), "finite weights")
    return plan


class LivePart(Part):
    """One group of one batch. The judge gets it on the host, so that it reads the same from every device."""

    def __init__(self, schema: pa.Schema, reading: Reading, rows: int) -> None:
        self.schema, self.reading, self.rows = schema, reading, max(rows, 0)
        self.group_rows = (self.rows,)
        self.is_cleared = False

    def screen_for(
        self, plan: Plan, pages: Screen | None, questions: Mapping[str, GateQuestion]
    ) -> PartScreen:
        return _LiveScreen(plan)

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        reading = self.reading
        faults: list[Fault] = []
        unchecked = set(reading.broken)  # the features whose split cannot be followed
        for split in () if self.is_cleared else reading.splits:
            faults += (own := reading.split_on_host(split).faults())
            if any(fault.reason != "empty_bag" for fault in own):
                unchecked |= {
                    split.name,
                    *(name for name, each in reading.features.items() if each.split is split),
                }
        # One fault has one reason: counts that come from a broken split prove nothing more.
        derived = () if faults and unchecked else reading.derived_faults
        names = (shape.name for shape in shapes if shape.name not in unchecked)
        columns = {name: reading.column_on_host(name) for name in names}
        yield Batch(
            range(self.rows), columns, faults=[*faults, *reading.faults, *derived], is_intact=self.is_cleared
        )


class _LiveScreen:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._arrays: ArrayScreen | None = None  # made from the first batch whose splits are all there

    def screen(self, part: LivePart, group: int, skip: Mapping[str, str]) -> Outcome:
        reading = part.reading
        if reading.faults or reading.derived_faults or reading.findings or reading.broken:
            return Outcome()
        self._arrays = self._arrays or ArrayScreen(self._plan, reading)
        part.is_cleared = self._arrays.clears(reading)
        if not part.is_cleared:
            return narrow_to_rows(self._plan, reading)
        features = reading.features
        return Outcome({name: features[name].size for name in reading.rows})

    def batches(
        self,
        part: LivePart,
        group: int,
        shapes: Collection[Shape],
        outcome: Outcome,
        *,
        every_row: bool,
        keeps_rows: bool,
    ) -> Iterator[Batch]:
        if every_row or not outcome.narrowed:
            return part.batches(group, shapes)
        rows, features = outcome.candidates, part.reading.features
        columns = {shape.name: rows_on_host(features[shape.name].column(), rows) for shape in shapes}
        return iter([Batch(range(part.rows), columns, picked=rows)])
