"""Rules that rest on others. One fault has one reason, so they abstain on a row that breaks one of those."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import field, replace

import numpy as np

from datacheck.columns.column import Array, Columns, Indices
from datacheck.columns.lists import ancestors
from datacheck.findings import Reason
from datacheck.records import record
from datacheck.rules.base import Rule

BAD_VALUES: tuple[Reason, ...] = ("out_of_vocabulary", "not_integer", "not_finite", "out_of_range")


@record
class RestingRule(Rule):
    rests_on: tuple[Rule, ...] = field(default=(), compare=False, kw_only=True)

    @property
    def reasons_beneath(self) -> Collection[Reason]:
        """Those of the rules that it rests on."""
        return BAD_VALUES

    def among(self, rules: Collection[Rule]) -> RestingRule:
        """Itself, resting on those of a plan's rules that set a row aside and read only its own columns."""
        reasons, reads = self.reasons_beneath, set(self.reads)
        beneath = (
            rule
            for rule in rules
            if rule.reason in reasons and rule.severity == "error" and reads.issuperset(rule.reads)
        )
        return replace(self, rests_on=tuple(beneath))

    def judges(self, rows: Indices, columns: Columns) -> Array:
        """A bool for each of these rows: whether all that it rests on holds there."""
        is_sound = np.ones(len(rows), bool)
        for rule in self.rests_on if len(rows) else ():
            items = rule.offenders(columns)
            broken = ancestors(columns[rule.column], items, rule.depth) if rule.depth else items
            is_sound &= ~np.isin(rows, broken)
        return is_sound
