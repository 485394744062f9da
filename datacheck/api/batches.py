"""`check_batch` and `guard`."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, Generic, TypeVar

from datacheck.api.cache import checker_for
from datacheck.report.report import Report, ValidationFailed
from datacheck.rules.backend import DeviceChoice

B = TypeVar("B")


def check_batch(
    batch: Any,
    schema: Any = None,
    *,
    model: Any = None,
    names: Sequence[str | None] | None = None,
    device: DeviceChoice = "auto",
) -> Report:
    """Check one batch, and leave it as it was. Bad data is reported, not raised; one bad row fails it.

    Args:
        batch: A dict of arrays or tensors, a KeyedJaggedTensor or a frame, or tuples, dicts and dataclasses
            of those.
        schema: The declaration: a path, a dict or a `Schema`.
        model: The trainer's own configuration or a live module, which the batch must satisfy too.
        names: For a batch that is a tuple, a name or None for each of its parts.
        device: "auto" checks each array where it lies. "cpu" and "gpu" copy it there first.

    Raises:
        UsageError: The declaration is faulty, or a declared feature is of a kind that cannot be read.
    """
    return checker_for(schema, model).check(batch, model, names, device)


def guard(
    loader: Iterable[B],
    schema: Any = None,
    *,
    model: Any = None,
    names: Sequence[str | None] | None = None,
    device: DeviceChoice = "auto",
) -> Guarded[B]:
    """The loader's own batches, each checked first. It takes `check_batch`'s arguments.

    In place of a bad batch it raises `ValidationFailed`. Warnings are logged, once an epoch.
    """
    checker_for(schema, model)  # A faulty declaration shows now, not once the loader has started.
    return Guarded(loader, schema, model, names, device)


class Guarded(Generic[B]):
    """Stands in for a loader: it has its length and attributes, and can be iterated as often."""

    def __init__(
        self,
        loader: Iterable[B],
        schema: Any,
        model: Any,
        names: Sequence[str | None] | None,
        device: DeviceChoice,
    ) -> None:
        self._loader, self._schema, self._model = loader, schema, model
        self._names, self._device = names, device
        self._stepped: Iterator[B] | None = None

    def __iter__(self) -> Iterator[B]:
        checker, has_warned = checker_for(self._schema, self._model), False

        def checked(number: int, batch: B) -> B:
            nonlocal has_warned
            report = checker.check(batch, self._model, self._names, self._device, number)
            if not report.ok:
                raise ValidationFailed(report)
            if report.has_remarks and not has_warned:
                logging.getLogger("datacheck").warning("%s", report)
                has_warned = True
            return batch

        # A generator would end with its first error, and silently drop the rest of the epoch.
        return map(checked, count(), self._loader)

    def __next__(self) -> B:
        self._stepped = self._stepped or iter(self)
        return next(self._stepped)

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)
