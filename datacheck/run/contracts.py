"""Working out what each DATA is held to, from the arguments and from what lies beside the data."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from datacheck.adapters import merlin
from datacheck.adapters.reading import extends_auto
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.inputs.opening import open_part
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable
from datacheck.plan.contract import Contract
from datacheck.plan.declaring import HOW_TO_GET_A_SCHEMA, make_contract, over_merlin, with_tokenizer
from datacheck.rules.keys import RepeatedKey, declared_keys
from datacheck.schema.declaration import Declaration
from datacheck.schema.lint import disagreements
from datacheck.storage import Location

if TYPE_CHECKING:
    from datacheck.run.token_sample import Openers


def contracts_for_files(
    dataset: Dataset,
    given: Declaration | None,
    model: Any,
    filesystem: Any,
    *,
    tokenizer: Any = None,
    memory: Memory | None = None,
) -> tuple[list[Contract], list[Finding]]:
    """One contract for each DATA, and the findings that need no scan."""
    uses_merlin = given is None or extends_auto(given)
    find = cache(merlin.find_schema if uses_merlin else _unused_schema)
    beside = [find(root.folder) for root in dataset.roots]
    by_file: dict[Location | None, Contract] = {}
    findings: list[Finding] = []
    for root, file in zip(dataset.roots, beside, strict=True):
        if (key := file if uses_merlin else None) in by_file:
            continue
        if uses_merlin and file is None and (given or (model is None and tokenizer is None)):
            raise UsageError(
                f"No Merlin schema lies beside {root.given}{', as `extends: auto` needs' if given else ''}. "
                f"{HOW_TO_GET_A_SCHEMA}"
            )
        schema = with_tokenizer(over_merlin(given, key), tokenizer, filesystem)
        parts = [part for part in dataset.parts if not uses_merlin or beside[part.root] == key]
        first = cache(partial(_first_columns, parts, memory))
        files = (part.location for part in parts)
        contract = make_contract(schema, model, first, filesystem, root.folder, files)
        findings += contract.lint()
        if contract.declares_tokens:
            is_text = contract.declares_text
            openers: Openers = {part.name: partial(open_part, part, is_text, memory) for part in parts}
            from datacheck.run.token_sample import sampled

            contract, of_sample = sampled(contract, first, openers)
            findings += of_sample
        by_file[key] = contract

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


def _unused_schema(folder: Location) -> Location | None:
    """It is only worth a warning, and the keys for the data need not reach above it."""
    with suppress(UsageError):
        return merlin.find_schema(folder)
    return None


def keys_of(contract: Contract) -> list[RepeatedKey]:
    return list(declared_keys(contract.schema, partial(contract.severity, contract.schema)))


def _first_columns(parts: Sequence[DataFile], memory: Memory | None) -> pa.Schema | None:
    for found in parts:
        try:
            with open_part(found, lambda name: True, memory) as part:
                if part.rows:
                    stored = [field for field in part.schema if field.name not in part.unstored]
                    return pa.schema(stored, part.schema.metadata)
        except (Unreadable, FileNotFoundError):
            continue  # the scan reports it
    return None
