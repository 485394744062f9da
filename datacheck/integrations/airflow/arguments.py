"""The operator's arguments. A new argument of `datacheck.validate` needs one line here, and nothing else."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from enum import Flag, auto
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., None])


class Trait(Flag):
    PLAIN = 0  # goes to `validate` as it is
    TEMPLATED = auto()
    LOCATED = auto()  # a connection may serve it
    SEVERAL = auto()  # may be a list
    OWN = auto()  # the operator acts on it, and does not pass it on

    PATH = TEMPLATED | LOCATED
    PATHS = PATH | SEVERAL


ARGUMENTS = {
    "data": Trait.PATHS,
    "schema": Trait.PATH,
    "model": Trait.PATH,
    "tokenizer": Trait.PATH,
    "out": Trait.PATH,
    "clean": Trait.PATH,
    "state": Trait.PATH,
    "baseline": Trait.PATHS,
    "max_bad": Trait.TEMPLATED,
    "partitions": Trait.TEMPLATED,
    "budget_new_files": Trait.PLAIN,
    "device": Trait.PLAIN,
    "dtype": Trait.PLAIN,
    "fail_fast": Trait.PLAIN,
    "gpu_memory": Trait.PLAIN,
    "io_threads": Trait.PLAIN,
    "memory": Trait.PLAIN,
    "profile": Trait.PLAIN,
    "require_success": Trait.PLAIN,
    "resume": Trait.PLAIN,
    "screen": Trait.PLAIN,
    "table_version": Trait.PLAIN,
    "threads": Trait.PLAIN,
    "metrics": Trait.OWN | Trait.PATH,
    "markdown": Trait.OWN | Trait.PATH,
    "conn_id": Trait.OWN | Trait.TEMPLATED,
    "report_url": Trait.OWN | Trait.TEMPLATED,
    "scheduler": Trait.OWN | Trait.TEMPLATED,
    "filesystem": Trait.OWN,
}


def names_with(trait: Trait) -> list[str]:
    return [name for name, traits in ARGUMENTS.items() if trait in traits]


def naming_the_arguments(init: F) -> F:
    """Airflow reads an operator's signature to apply `default_args`, and to check `partial` and `expand`."""
    signature = inspect.signature(init)
    *named, rest = signature.parameters.values()
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in ARGUMENTS
        if name not in signature.parameters
    ]
    init.__signature__ = signature.replace(parameters=[*named, *added, rest])  # type: ignore[attr-defined]
    return init
