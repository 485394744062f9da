"""Finding the checker again when a caller passes the same schema with every batch."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from datacheck.api.file_watch import FileWatch
from datacheck.api.schemas import Schema, declaration_of
from datacheck.errors import UsageError
from datacheck.plan.declaring import over_merlin, with_tokenizer
from datacheck.run.live import BatchChecker

_CHECKERS_KEPT = 16

# Each entry holds its schema and tokenizer, so that the ids in its key are not given to other objects.
_checkers: dict[tuple[Any, ...], tuple[BatchChecker, FileWatch, Any]] = {}


def checker_for(schema: Any, model: Any, tokenizer: Any = None) -> BatchChecker:
    """The same one for as long as the arguments, and the local files behind them, say the same."""
    try:
        key = _key(schema), _key(model), _tokenizer_key(tokenizer)
    except (pickle.PicklingError, TypeError, AttributeError):
        return _make(schema, model, tokenizer)[0]
    if (kept := _checkers.get(key)) and kept[1].is_unchanged():
        return kept[0]
    checker, watch = _make(schema, model, tokenizer)
    if len(_checkers) >= _CHECKERS_KEPT:
        _checkers.clear()
    _checkers[key] = checker, watch, (schema, tokenizer)
    return checker


def _make(schema: Any, model: Any, tokenizer: Any) -> tuple[BatchChecker, FileWatch]:
    if schema is None and model is None and tokenizer is None:
        raise UsageError("Nothing is declared, so nothing could be checked. Pass a schema or a model.")
    declaration = None if schema is None else declaration_of(_detached(schema))
    watch = FileWatch(schema, declaration, {"model": model, "tokenizer": tokenizer})
    if tokenizer is not None:
        declaration = with_tokenizer(over_merlin(declaration, None), tokenizer, None)
    return BatchChecker(declaration, watch.add_contract), watch


def _detached(given: Any) -> Any:
    """A declaration reads parts of its dict late, when the caller may have changed it."""
    if isinstance(given, Mapping):
        return {key: _detached(value) for key, value in given.items()}
    return list(map(_detached, given)) if isinstance(given, list) else given


def _key(given: Any) -> Any:
    if given is None or isinstance(given, Schema):
        return given
    folder = os.getcwd()  # noqa: PTH109  # what relative paths start from; pathlib is five times slower
    if isinstance(given, str | Path):
        return folder, given
    _Content(buffer := io.BytesIO()).dump(given)
    return folder, buffer.getvalue()


def _tokenizer_key(given: Any) -> Any:
    """Writing a live tokenizer down would take far longer than a check. These are what people change."""
    if given is None or isinstance(given, str | os.PathLike):
        return _key(given)
    inner = getattr(given, "tokenizer", given)
    size = len(inner) if hasattr(inner, "__len__") else None
    return id(given), size, *(getattr(inner, f"{role}_token", None) for role in ("pad", "bos", "eos"))


class _Content(pickle.Pickler):
    """Writes down what an argument says. It is never read back."""

    def reducer_override(self, given: Any) -> Any:
        if isinstance(given, type | FunctionType):
            return NotImplemented if given is int or given is tuple else (int, (id(given),))
        if (torch := sys.modules.get("torch")) and isinstance(given, torch.nn.Module):
            parts = given.named_modules(remove_duplicate=False)
            return tuple, ([(name, _settings(part)) for name, part in parts],)
        return NotImplemented


def _settings(module: Any) -> list[Any]:
    """All that sizes a module's tables, and none of their content."""
    own = vars(module)
    plain = [
        value
        for name, value in own.items()
        if (isinstance(value, int | str) and name != "training") or name.endswith("_configs")
    ]
    weight = own["_parameters"].get("weight")
    is_made = weight is not None and not sys.modules["torch"].nn.parameter.is_lazy(weight)
    return [id(type(module)), plain, (tuple(weight.shape), id(weight.dtype)) if is_made else None]
