"""All that follows from the names and types in a batch, worked out once."""

from __future__ import annotations

from typing import Any

from datacheck import rules
from datacheck.columns.shape import shapes_of
from datacheck.inputs.live.arrays import HOST, Importer
from datacheck.inputs.live.bags import Bags
from datacheck.inputs.live.features import Reading
from datacheck.inputs.live.leaves import Leaves
from datacheck.inputs.live.rows import uneven_rows
from datacheck.inputs.live.screen import ArrayScreen
from datacheck.inputs.live.survey import BatchSurvey
from datacheck.plan.contract import Contract
from datacheck.plan.plan import Plan, make_plan
from datacheck.run.contracts import contract_in_memory
from datacheck.run.engine import Device
from datacheck.schema.declaration import Declaration


class BatchLayout:
    def __init__(self, declaration: Declaration | None, model: Any, leaves: Leaves, device: Device) -> None:
        survey = BatchSurvey(leaves, Contract(declaration) if declaration else None, device)
        declaration = declaration and survey.sparing_weights(declaration)
        contract = contract_in_memory(declaration, model, survey.columns)
        # A trainer's adapter needs the features, and what it declares shapes them in turn: first it ties
        # flat ids to their offsets, and then, seeing lists, it ties the weights to those.
        for _ in range(2 if contract.trainer else 0):
            survey = BatchSurvey(leaves, contract, device)
            contract = contract_in_memory(declaration, model, survey.columns)

        self.plan = plan = _plan(contract, survey)
        read = [*plan.columns, *(name for rule in plan.rules for name in rule.reads)]
        stored = {shape.name for shape in plan.stored_for(read)}
        self._names = [name for name in plan.shapes if name in stored]
        self._ties = survey.ties
        needed = stored | {name for tie in survey.ties for name in (tie.name, tie.of)}
        self._sources = [source for source, names in survey.sources if not needed.isdisjoint(names)]
        found = [*contract.lint(), *survey.advised(plan.findings), *survey.widened(contract)]
        self.findings = [contract.excused(finding) for finding in found]
        self.is_sound = all(finding.severity != "error" for finding in self.findings)

        self.device = "cpu"
        self._seen: list[Any] | None = None
        self._screen: ArrayScreen | None = None

    def read(self, leaves: Leaves, importer: Importer) -> Reading | None:
        """None if the batch's types or devices are not those of the first."""
        reading, items = Reading(importer), leaves.items
        for source in self._sources:
            source.read(items, reading)
        features = reading.features
        if self._seen is None:
            self.device = "gpu" if any(each.home != HOST for each in features.values()) else "cpu"
            self._seen = importer.seen
        elif self._seen != importer.seen:
            return None
        for tie in self._ties:
            tie.apply(reading)
        reading.rows = {name: features[name].rows for name in self._names}
        if not reading.broken:
            reading.faults += uneven_rows(self.plan, reading)
        return reading

    def clears(self, reading: Reading) -> bool:
        if reading.faults or reading.findings or reading.broken or self.plan.keyed:
            return False
        if self._screen is None:
            self._screen = ArrayScreen(self.plan, reading)
        return self._screen.clears(reading)


def _plan(contract: Contract, survey: BatchSurvey) -> Plan:
    # The fields of a struct are features already.
    plan = make_plan(contract, [shape for shape in shapes_of(survey.columns()) if not shape.path])
    splitting = {tie.name for tie in survey.ties if isinstance(tie, Bags)}  # Their splits check them.
    plan.declared = {
        rule: words
        for rule, words in plan.declared.items()
        if not (isinstance(rule, rules.OffsetsRule) and rule.column in splitting)
    }
    plan.declared |= dict.fromkeys(survey.finite_weights(contract, plan.columns), "finite weights")
    return plan
