"""A declaration as a pandera schema for Polars.

Each named check runs our own rules on the frame, so a rule has one meaning and its speed is ours.
"""

from __future__ import annotations

import re
import time
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from datacheck.columns.shape import shapes_of
from datacheck.errors import missing_extra
from datacheck.findings import Severity
from datacheck.measures import measures_for
from datacheck.plan.contract import Contract
from datacheck.plan.declaring import contract_in_memory
from datacheck.plan.plan import Plan, make_plan
from datacheck.records import record
from datacheck.rules import Rule
from datacheck.rules.backend import CpuBackend
from datacheck.run.frames import validate_table
from datacheck.run.options import Options
from datacheck.schema.declaration import Declaration, matches

try:
    import pandera.polars as pandera
except ImportError:
    raise missing_extra("`Schema.to_pandera`", "pandera") from None

_REASONS_OF_KEY = {
    "vocabulary": ("out_of_vocabulary", "not_integer"),
    "min": ("out_of_range",),
    "max": ("out_of_range",),
    "cast_to": ("out_of_range",),
    "length": ("too_short", "too_long"),
    "padding": ("misplaced_padding", "too_short"),
    "same_length_as": ("length_mismatch",),
    "lengths": ("length_mismatch", "negative_length"),
    "offsets": ("offsets_start", "offsets_order", "offsets_end", "empty_bag"),
    "sorted": ("unsorted",),
    "unique_elements": ("repeated_element",),
    "disjoint_from": ("shared_element",),
    "encodes": ("wrong_id",),
    "mask_of": ("length_mismatch", "mask_mismatch"),
    "labels_of": ("length_mismatch", "label_mismatch", "loss_on_padding", "no_targets"),
    "positions_of": ("length_mismatch", "position_order"),
}


class DatacheckSchema(pandera.DataFrameSchema):  # type: ignore[misc]
    @classmethod
    def get_backend(cls, *args: Any, **options: Any) -> Any:
        return pandera.DataFrameSchema.get_backend(*args, **options)  # it is looked up by the exact class

    def validate(self, check_obj: Any, *args: Any, **options: Any) -> Any:
        """pandera looks only at a LazyFrame's types, and would pass any value. So it is collected."""
        if isinstance(check_obj, pl.LazyFrame):
            return super().validate(check_obj.collect(), *args, **options).lazy()
        return super().validate(check_obj, *args, **options)


class _Check(pandera.Check):  # type: ignore[misc]
    @classmethod
    def get_backend(cls, check_obj: Any) -> Any:
        return pandera.Check.get_backend(check_obj)

    def __call__(self, check_obj: Any, column: str | None = None) -> Any:
        """A frame check's failure case is the row's number. pandera would write all of the row as JSON,
        which is slow, and which Polars cannot do for bytes."""
        result = super().__call__(check_obj, column)
        if column is not None or result.failure_cases is None:
            return result
        rows = result.check_output.select(pl.first().not_().arg_true().alias("row"))
        return result._replace(failure_cases=rows)


@record
class _Topic:
    """The rules that one named check stands for."""

    key: str  # a column, a pattern or the name of a condition
    reason: str
    severity: Severity

    def covers(self, rule: Rule, declaration: Declaration) -> bool:
        is_named = self.reason == "check" or rule.column in declaration.names
        is_about = self.key == rule.column if is_named else matches(self.key, rule.column)
        return (rule.reason, rule.severity) == (self.reason, self.severity) and is_about


def to_pandera(declaration: Declaration) -> Any:
    _warn_of_leniency(declaration)
    frames = _Frames(declaration)
    topics = list(_topics(declaration))
    columns: dict[str, list[Any]] = {name: [] for name in declaration.names if _is_plain(name)}
    of_frame = [_check("findings", "error", frames.has_no_findings)]
    for topic in topics:
        run = frames.verdicts(lambda rule, topic=topic: topic.covers(rule, declaration))  # type: ignore[misc]
        if topic.reason == "check":
            of_frame.append(_check(topic.key, topic.severity, run))
        elif topic.key in columns:
            columns[topic.key].append(_check(topic.reason, topic.severity, run))
        else:
            of_frame.append(_check(f"{topic.key}: {topic.reason}", topic.severity, run))

    # Some rules have no name until the columns are known: a trainer's, or those of a struct's fields.
    for severity in "error", "warning":

        def is_left(rule: Rule, severity: str = severity) -> bool:
            return rule.severity == severity and not any(t.covers(rule, declaration) for t in topics)

        of_frame.append(_check(f"other {severity}s", severity, frames.verdicts(is_left)))
    # pandera's own `nullable` would take NaN for a null.
    return DatacheckSchema(
        {
            name: pandera.Column(
                checks=checks,
                nullable=True,
                required=not ((spec := declaration.column(name)) and spec.optional),
            )
            for name, checks in columns.items()
        },
        of_frame,
    )


def _is_plain(name: str) -> bool:
    """Whether it can be a pandera column: not a struct's field, nor what Polars reads as a pattern."""
    return bool(name) and not re.search(r"\.|^\^", name)


def _check(name: str, severity: str, run: Callable[[Any], Any]) -> Any:
    return _Check(run, name=name, error=name, raise_warning=severity == "warning")


def _warn_of_leniency(declaration: Declaration) -> None:
    unused = ["`max_bad`"] if declaration.spec.max_bad else []
    unused += ["`repair`"] if any(keys and keys.get("repair") for _, keys in declaration.entries) else []
    if unused:
        warnings.warn(f"pandera has no {' or '.join(unused)}: any bad row fails there.", stacklevel=4)


def _topics(declaration: Declaration) -> Iterator[_Topic]:
    def topic(key: str, reason: str, also_warned: Any = ()) -> _Topic:
        warned = {
            *(declaration.spec.warn or ()),
            *([also_warned] if isinstance(also_warned, str) else also_warned),
        }
        is_warned = reason in warned or (reason == "check" and key in warned)
        return _Topic(key, reason, "warning" if is_warned else "error")

    for key in (*declaration.names, *declaration.patterns):
        keys = declaration.keys_of(key) or {}
        reasons = [] if keys.get("nullable") else ["null_value"]
        reasons += [] if keys.get("nullable_elements") else ["null_element"]
        reasons += [] if keys.get("finite") is False or keys.get("vocabulary") else ["not_finite"]
        reasons += [reason for each in keys for reason in _REASONS_OF_KEY.get(each, ())]
        yield from (topic(key, reason, keys.get("warn") or ()) for reason in dict.fromkeys(reasons))
    yield from (topic(name, "check") for name in (*declaration.checks, *declaration.foreign_checks))


class _Frames:
    """Runs parts of a declaration on the frames that pandera hands to a check."""

    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration
        self._plan = lru_cache(maxsize=8)(self._make_plan)
        if not declaration.spec.model:
            self._contract(None)  # refuses now what every frame would be refused for

    def __deepcopy__(self, memo: Any) -> _Frames:
        return self  # pandera copies its checks for each frame

    def _contract(self, schema: pa.Schema | None) -> Contract:
        return contract_in_memory(self._declaration, None, lambda: schema)

    def _make_plan(self, schema: pa.Schema) -> Plan:
        return make_plan(self._contract(schema), shapes_of(schema))

    def _open(self, data: Any) -> tuple[pl.DataFrame, Plan]:
        frame = data.lazyframe.collect()
        return frame, self._plan(frame.head(0).to_arrow().schema)

    def verdicts(self, is_wanted: Callable[[Rule], bool]) -> Callable[[Any], pl.LazyFrame]:
        def run(data: Any) -> pl.LazyFrame:
            frame, plan = self._open(data)
            rules = list(filter(is_wanted, plan.rules))
            names = {name for rule in rules for name in rule.reads}
            columns = plan.view(lambda field: frame.to_series(field).to_arrow(), names)
            passes = np.ones(len(frame), bool)
            for marks in CpuBackend().locate(rules, columns) if len(frame) else ():
                passes[marks.rows] = False
            return pl.LazyFrame({"passes": passes})

        return run

    def has_no_findings(self, data: Any) -> bool:
        """Raises, as only an exception's words reach pandera's report."""
        frame, plan = self._open(data)
        contract = plan.contract
        findings = [*contract.lint(), *plan.findings]
        declared = {name: plan.shapes[name] for name in plan.columns}
        measures = measures_for(contract.declarations, declared, findings, profile=False)
        if measures or any(each.spec.rows for each in contract.declarations):
            report = validate_table(frame.to_arrow(), contract, Options(device="cpu"), time.perf_counter())
            findings = report.findings
        else:
            findings = [contract.excused(finding) for finding in findings]
        if errors := [finding for finding in findings if finding.severity == "error"]:
            raise ValueError(" ".join(f"{f.code} ({f.column or 'the frame'}): {f.message}" for f in errors))
        return True
