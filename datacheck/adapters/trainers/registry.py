"""The adapters: every module of this package that has a `TRAINER`."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from datacheck.adapters.trainers.base import Trainer


@cache
def trainers() -> dict[str, Trainer]:
    package = import_module(__name__.rpartition(".")[0])
    modules = [
        import_module(f"{package.__name__}.{each.name}") for each in pkgutil.iter_modules(package.__path__)
    ]
    return {kind: each.TRAINER for each in modules if hasattr(each, "TRAINER") for kind in each.TRAINER.kinds}


def kind_of(configuration: Any) -> str | None:
    return next((kind for kind, trainer in trainers().items() if trainer.recognises(configuration)), None)
