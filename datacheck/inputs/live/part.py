"""A live batch as a part, and all that follows from its names and types."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from datacheck.columns.column import Column
from datacheck.columns.shape import Shape, shapes_of
from datacheck.inputs.live.arrays import HOST, Importer
from datacheck.inputs.live.bags import Bags
from datacheck.inputs.live.features import Reading
from datacheck.inputs.live.leaves import Leaves
from datacheck.inputs.live.rows import uneven_rows
from datacheck.inputs.live.screen import ArrayScreen
from datacheck.inputs.live.splits import Split
from datacheck.inputs.live.survey import BatchSurvey
from datacheck.inputs.part import Batch, Fault, Part, PartScreen
from datacheck.lazy import cached_property
from datacheck.plan.contract import Contract
from datacheck.plan.declaring import contract_in_memory
from datacheck.plan.plan import Plan, make_plan
from datacheck.rules.backend import DeviceChoice
from datacheck.rules.offsets import OffsetsRule
from datacheck.schema.declaration import Declaration
from datacheck.screen.base import GateQuestion, Left, Outcome, Screen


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

    @cached_property
    def _split_faults(self) -> dict[Split, list[Fault]]:
        return {} if self.is_cleared else {split: self._faults_of(split) for split in self.reading.splits}

    def _faults_of(self, split: Split) -> list[Fault]:
        reading = self.reading
        if split.home != HOST:
            from datacheck.inputs.live.candidates import is_sound
            from datacheck.inputs.resident.division import Copied

            if reading.broken.isdisjoint(split.keys) and is_sound(split):
                return []
            reading.copied[split.name] = Copied.FAULTY_SPLIT
        return reading.split_on_host(split).faults()

    @cached_property
    def unchecked(self) -> set[str]:
        """The features whose split cannot be followed."""
        names, features = set(self.reading.broken), self.reading.features
        for split, faults in self._split_faults.items():
            if any(fault.reason != "empty_bag" for fault in faults):
                names |= {split.name, *(name for name, each in features.items() if each.split is split)}
        return names

    def batches(self, group: int, shapes: Collection[Shape]) -> Iterator[Batch]:
        yield self.batch(shapes, lambda name: self.reading.column_on_host(name, Left.READ_BY_A_CHECK))

    def batch(self, shapes: Collection[Shape], on_host: Callable[[str], Column]) -> Batch:
        reading, unchecked = self.reading, self.unchecked
        faults = [fault for own in self._split_faults.values() for fault in own]
        # One fault has one reason: counts that come from a broken split prove nothing more.
        faults += *reading.faults, *(() if faults and unchecked else reading.derived_faults)
        columns = {shape.name: on_host(shape.name) for shape in shapes if shape.name not in unchecked}
        return Batch(range(self.rows), columns, faults=faults, is_intact=self.is_cleared)


class _LiveScreen:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._arrays: ArrayScreen | None = None  # made from the first batch whose splits are all there

    def screen(self, part: LivePart, group: int, skip: Mapping[str, str]) -> Outcome:
        reading, features = part.reading, part.reading.features
        if not (reading.faults or reading.derived_faults or reading.findings or reading.broken):
            self._arrays = self._arrays or ArrayScreen(self._plan, reading)
            part.is_cleared = self._arrays.clears(reading)
        if part.is_cleared:
            return Outcome({name: features[name].size for name in reading.rows})
        if all(features[name].home == HOST for name in reading.rows):
            return Outcome()
        from datacheck.inputs.live.candidates import divide, narrow_to_rows

        return narrow_to_rows(divide(self._plan, reading), reading, part.unchecked)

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
        if type(outcome) is Outcome:  # Nothing was narrowed on a GPU.
            return part.batches(group, shapes)
        from datacheck.inputs.live.candidates import as_needed

        return iter([part.batch(shapes, partial(as_needed, part.reading, outcome))])
