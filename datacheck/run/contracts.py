"""Working out what each DATA is held to, from the arguments and from what lies beside the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from datacheck.adapters import merlin
from datacheck.adapters.reading import extends_auto
from datacheck.adapters.trainers import Facts
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.parquet.decoder import ParquetDecoder, Unreadable
from datacheck.plan.contract import Contract
from datacheck.plan.declaring import HOW_TO_GET_A_SCHEMA, make_contract, over_merlin
from datacheck.schema.declaration import Declaration
from datacheck.schema.lint import disagreements
from datacheck.storage import Location, open_source


def contracts_for_files(
    dataset: Dataset, given: Declaration | None, model: Any, filesystem: Any
) -> tuple[list[Contract], list[Finding]]:
    """One contract for each DATA, and the findings that need no scan."""
    find = cache(merlin.find_schema)
    beside = [find(root.folder) for root in dataset.roots]
    uses_merlin = given is None or extends_auto(given)
    by_file: dict[Location | None, Contract] = {}
    for root, file in zip(dataset.roots, beside, strict=True):
        if (key := file if uses_merlin else None) in by_file:
            continue
        if uses_merlin and file is None and (given or model is None):
            raise UsageError(
                f"No Merlin schema lies beside {root.given}{', as `extends: auto` needs' if given else ''}. "
                f"{HOW_TO_GET_A_SCHEMA}"
            )
        schema = over_merlin(given, key)
        parts = [part for part in dataset.parts if not uses_merlin or beside[part.root] == key]
        facts = _facts(parts, root.folder, schema)
        by_file[key] = make_contract(schema, model, facts, filesystem)

    findings = [finding for contract in by_file.values() for finding in contract.lint()]
    if uses_merlin:
        findings += disagreements([contract.schema for contract in by_file.values()])
    elif given and not given.merlin_file:
        for file in dict.fromkeys(filter(None, beside)):
            message = (
                f"The Merlin schema {file} lies beside the data and is not used. `extends: "
                "auto` would build on it."
            )
            findings.append(Finding.warning("ambiguous_declaration", message))
    return [by_file[file if uses_merlin else None] for file in beside], findings


def _facts(parts: Sequence[DataFile], folder: Location, schema: Declaration) -> Callable[[], Facts]:
    """Gathered only if a trainer asks, as it takes reading a footer."""
    return lambda: Facts(schema, _first_columns(parts), folder, tuple(part.location for part in parts))


def _first_columns(parts: Sequence[DataFile]) -> pa.Schema | None:
    for part in parts:
        try:
            with open_source(part.location) as source:
                if (file := ParquetDecoder(source)).rows:
                    return file.schema
        except (Unreadable, FileNotFoundError):
            continue  # the scan reports it
    return None
