"""Trainers' own configurations, read as declarations. `base.Trainer` says how to add one."""

from __future__ import annotations

from typing import Any

from datacheck.adapters.trainers.base import Draft
from datacheck.adapters.trainers.facts import Facts
from datacheck.adapters.trainers.registry import kind_of, trainers
from datacheck.adapters.trainers.settings import Resolved, resolve
from datacheck.errors import UsageError
from datacheck.schema.declaration import Declaration
from datacheck.schema.spec import SchemaSpec, parse

__all__ = ["Facts", "declare_trainer", "draft_for", "recognises", "resolve"]


def recognises(document: Any) -> bool:
    """Whether a parsed file is a trainer's configuration rather than a schema."""
    is_ours = isinstance(document, dict) and document.keys() <= SchemaSpec.model_fields.keys()
    return not is_ours and kind_of(document) is not None  # so that a schema does not load the adapters


def declare_trainer(model: Any, facts: Facts, filesystem: Any = None) -> Declaration:
    """From `--model` or `model=` (None if not given), together with the schema's `model:`."""
    draft = draft_for(resolve(model, facts.schema, filesystem), facts)
    schema = facts.schema
    is_empty = not (
        draft.columns or schema.entries or schema.checks or schema.beyond_keys or schema.spec.rows
    )
    if facts.columns is not None and is_empty and all(each.severity != "error" for each in draft.findings):
        reasons = "".join(f" {finding.message}" for finding in draft.findings)
        raise UsageError(f"{draft.source} names no column of the data, so nothing could be checked.{reasons}")
    return draft.declaration()


def draft_for(model: Resolved, facts: Facts) -> Draft:
    trainer = trainers()[model.kind]
    draft = Draft(model.source, facts, findings=list(model.findings))
    trainer.declare(parse(trainer.settings, model.keys, model.source, "model"), draft)
    return draft
