"""All that a hint may draw on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from datacheck.check.result import Result
from datacheck.findings import Finding
from datacheck.plan.contract import Contract
from datacheck.records import record


@record
class Context:
    result: Result
    contracts: Sequence[Contract]
    rows_by_file: Mapping[str, Counter[str]]  # by the key of a tally
    file_rows: Mapping[str, int]
    findings: Sequence[Finding] = ()
