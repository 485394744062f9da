"""Trainers' own configurations, read as declarations. `base.Trainer` says how to add one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from datacheck.adapters.trainers.base import Draft
from datacheck.adapters.trainers.facts import Facts
from datacheck.adapters.trainers.registry import trainers
from datacheck.adapters.trainers.settings import Resolved, resolve
from datacheck.adapters.trainers.special_ids import apply_tokenizer
from datacheck.errors import UsageError
from datacheck.schema.declaration import Declaration
from datacheck.schema.parsing import parse
from datacheck.tokens.tokenizer import tokenizer_of

__all__ = ["Facts", "declare_trainer", "draft_for", "resolve", "without_weights"]


def declare_trainer(model: Any, facts: Facts, filesystem: Any = None) -> Declaration:
    """From `--model` or `model=` (None if not given), together with the schema's `model:` and tokenizer."""
    schema, tokenizer = facts.schema, facts.schema.tokenizer
    if tokenizer and model is None and not schema.spec.model:
        draft = Draft(tokenizer.source, replace(facts, tokenizer=tokenizer))
    else:
        resolved = resolve(model, schema, filesystem)
        if tokenizer is None and resolved.checkpoint:
            tokenizer = tokenizer_of(resolved.checkpoint)
        draft = draft_for(resolved, replace(facts, tokenizer=tokenizer))
    apply_tokenizer(draft)
    is_empty = not (
        draft.columns or schema.entries or schema.checks or schema.beyond_keys or schema.spec.rows
    )
    if facts.columns is not None and is_empty and all(each.severity != "error" for each in draft.findings):
        reasons = "".join(f" {finding.message}" for finding in draft.findings)
        raise UsageError(f"{draft.source} names no column of the data, so nothing could be checked.{reasons}")
    return draft.declaration()


def without_weights(model: Any) -> Any:
    """A live module as the `model:` keys that say the same, so that it is cheap to send to a worker."""
    config = model.get("config") if isinstance(model, Mapping) else model
    if not hasattr(config, "named_modules"):
        return model
    resolved = resolve(model, Declaration.parse({}, "the schema"), None)
    return {"kind": resolved.kind, **resolved.keys}


def draft_for(model: Resolved, facts: Facts) -> Draft:
    trainer = trainers()[model.kind]
    draft = Draft(model.source, facts, findings=list(model.findings))
    trainer.declare(parse(trainer.settings, model.keys, model.source, "model"), draft)
    return draft
