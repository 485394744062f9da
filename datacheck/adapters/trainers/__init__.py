"""Trainers' own configurations, read as declarations."""

from __future__ import annotations

from typing import Any

from datacheck.adapters.trainers.facts import Facts
from datacheck.errors import UsageError
from datacheck.schema.declaration import Declaration

__all__ = ["Facts", "declare_trainer", "recognises"]


def recognises(document: Any) -> bool:
    """Whether a parsed file is a trainer's configuration rather than a schema."""
    return False


def declare_trainer(model: Any, facts: Facts, filesystem: Any = None) -> Declaration:
    """From `--model` or `model=` (None if not given), together with the schema's `model:`."""
    raise UsageError("No trainer's configuration can be read by this version.")
