"""From the arguments to a contract: the schema, a Merlin schema beneath it, and the trainer's declaration."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from datacheck.adapters import merlin
from datacheck.adapters.reading import extends_auto
from datacheck.errors import UsageError
from datacheck.plan.contract import Contract
from datacheck.schema.declaration import Declaration
from datacheck.storage import Location

HOW_TO_GET_A_SCHEMA = "Pass one with --schema; `datacheck infer DATA` drafts one."


def contract_in_memory(
    given: Declaration | None,
    model: Any,
    columns: Callable[[], pa.Schema | None],
    filesystem: Any = None,
    *,
    tokenizer: Any = None,
) -> Contract:
    """For a frame or a batch, or for no data at all. `columns` is called only if a trainer needs them."""
    if given is None and model is None and tokenizer is None:
        raise UsageError(f"Nothing is declared, so nothing could be checked. {HOW_TO_GET_A_SCHEMA}")
    if given and extends_auto(given):
        raise UsageError(
            f"{given.source}: `extends: auto` needs data in files. Give the Merlin schema's path instead."
        )
    schema = with_tokenizer(over_merlin(given, None), tokenizer, filesystem)
    return make_contract(schema, model, columns, filesystem)


def over_merlin(given: Declaration | None, file: Location | None) -> Declaration:
    if file is None:
        return given or Declaration.parse({}, "the schema")
    return (given.extending(merlin.read(file)) if given else merlin.read(file)).checked()


def with_tokenizer(schema: Declaration, tokenizer: Any, filesystem: Any) -> Declaration:
    """From `--tokenizer` or `tokenizer=` (None if not given). It outranks a checkpoint's own."""
    if tokenizer is None:
        return schema
    from datacheck.tokens.tokenizer import read_tokenizer

    return replace(schema, tokenizer=read_tokenizer(tokenizer, filesystem))


def make_contract(
    schema: Declaration,
    model: Any,
    columns: Callable[[], pa.Schema | None],
    filesystem: Any,
    folder: Location | None = None,
    files: Iterable[Location] = (),
) -> Contract:
    """`columns`, `folder` and `files` are for a trainer's `Facts`."""
    trainer = None
    if model is not None or schema.spec.model or schema.tokenizer is not None:
        from datacheck.adapters.trainers import declare_trainer
        from datacheck.adapters.trainers.facts import Facts

        trainer = declare_trainer(model, Facts(schema, columns(), folder, tuple(files)), filesystem)
    contract = Contract(schema, trainer)
    if not any(
        each.names
        or each.patterns
        or each.checks
        or each.beyond_keys
        or each.findings
        or each.spec.rows
        or each.spec.unique
        or each.spec.disjoint
        or each.spec.partitions
        for each in contract.declarations
    ):
        raise UsageError(
            f"{contract.declarations[-1].source} declares no column, so nothing could be checked. "
            "`datacheck infer DATA` drafts a schema."
        )
    return contract
