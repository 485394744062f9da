"""Working out what each DATA is held to, from the arguments and from what lies beside the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from datacheck.adapters import merlin
from datacheck.adapters.reading import extends_auto
from datacheck.adapters.trainers import Facts, declare_trainer
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.parquet.decoder import ParquetDecoder, Unreadable
from datacheck.plan.contract import Contract
from datacheck.schema.declaration import Declaration
from datacheck.schema.lint import disagreements
from datacheck.storage import Location, open_source

_INFER = "Pass one with --schema; `datacheck infer DATA` drafts one."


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
                f"{_INFER}"
            )
        schema = _over_merlin(given, key)
        parts = [part for part in dataset.parts if not uses_merlin or beside[part.root] == key]
        facts = _facts(parts, root.folder, schema)
        by_file[key] = _contract(schema, model, facts, filesystem)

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


def contract_in_memory(
    given: Declaration | None, model: Any, columns: Callable[[], pa.Schema | None], filesystem: Any = None
) -> Contract:
    """For a frame or a batch, or for no data at all. `columns` is called only if a trainer needs them."""
    if given is None and model is None:
        raise UsageError(f"Nothing is declared, so nothing could be checked. {_INFER}")
    if given and extends_auto(given):
        raise UsageError(
            f"{given.source}: `extends: auto` needs data in files. Give the Merlin schema's path instead."
        )
    schema = _over_merlin(given, None)
    return _contract(schema, model, lambda: Facts(schema, columns()), filesystem)


def _over_merlin(given: Declaration | None, file: Location | None) -> Declaration:
    if file is None:
        return given or Declaration.parse({}, "the schema")
    return (given.extending(merlin.read(file)) if given else merlin.read(file)).checked()


def _contract(schema: Declaration, model: Any, facts: Callable[[], Facts], filesystem: Any) -> Contract:
    has_trainer = model is not None or bool(schema.spec.model)
    contract = Contract(schema, declare_trainer(model, facts(), filesystem) if has_trainer else None)
    if not any(
        each.names or each.patterns or each.checks or each.beyond_keys or each.findings or each.spec.rows
        for each in contract.declarations
    ):
        raise UsageError(
            f"{contract.declarations[-1].source} declares no column, so nothing could be checked. "
            "`datacheck infer DATA` drafts a schema."
        )
    return contract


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
