"""`check_batch`, `guard` and `checked`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, Literal, TypeVar

from datacheck.adapters.trainers import without_weights
from datacheck.api.cache import checker_for
from datacheck.errors import UsageError
from datacheck.records import record
from datacheck.report.report import Report, ValidationFailed
from datacheck.rules.backend import DeviceChoice
from datacheck.run.live import BatchChecker

B = TypeVar("B")

_TOKENIZER_TRIALS = 8  # The test takes milliseconds, so it ends once so many batches have passed.


def check_batch(
    batch: Any,
    schema: Any = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    names: Sequence[str | None] | None = None,
    device: DeviceChoice = "auto",
) -> Report:
    """Check one batch, and leave it as it was. Bad data is reported, not raised; one bad row fails it.

    Args:
        batch: A dict of arrays or tensors, a KeyedJaggedTensor or a frame, or tuples, dicts and dataclasses
            of those.
        schema: The declaration: a path, a dict or a `Schema`.
        model: The trainer's own configuration or a live module, which the batch must satisfy too.
        tokenizer: The tokenizer that should have made the ids. Without it, the checkpoint's own.
        names: For a batch that is a tuple, a name or None for each of its parts.
        device: "auto" checks each array where it lies. "cpu" and "gpu" copy it there first.

    Raises:
        UsageError: The declaration is faulty, or a declared feature is of a kind that cannot be read.
    """
    return checker_for(schema, model, tokenizer).check(batch, model, names, device)


def guard(
    loader: Iterable[B],
    schema: Any = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    names: Sequence[str | None] | None = None,
    device: DeviceChoice = "auto",
    on_error: Literal["raise", "skip"] = "raise",
) -> Guarded[B]:
    """The loader's own batches, each checked first. It takes `check_batch`'s arguments.

    In place of a bad batch it raises `ValidationFailed`. With `on_error="skip"` it drops the batch, logs it
    and counts it in `skipped`. Warnings are logged, once an epoch.
    """
    if on_error not in ("raise", "skip"):
        raise UsageError(f"`on_error` is raise or skip, not {on_error!r}.")
    return Guarded(loader, _Arguments(schema, model, tokenizer, names, device), on_error)


def checked(
    collate_fn: Callable[..., B],
    schema: Any = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    names: Sequence[str | None] | None = None,
    device: DeviceChoice = "auto",
) -> Checked[B]:
    """A collate function that raises `ValidationFailed` on a bad batch. It takes `check_batch`'s arguments.

    It stays in place when a trainer rebuilds its loader, and it pickles, so it runs in worker processes.
    """
    if not callable(collate_fn):
        raise UsageError(f"`checked` takes a collate function, not {type(collate_fn).__name__}.")
    return Checked(collate_fn, _Arguments(schema, model, tokenizer, names, device))


@record
class _Arguments:
    schema: Any
    model: Any
    tokenizer: Any
    names: Sequence[str | None] | None
    device: DeviceChoice

    def __post_init__(self) -> None:
        self.checker()  # A faulty declaration shows now, not once the loader has started.

    def checker(self) -> BatchChecker:
        return checker_for(self.schema, self.model, self.tokenizer)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": without_weights(self.model)}


@dataclass
class _Series:
    """The batches of one epoch or one collate function."""

    arguments: _Arguments
    passed: int = 0
    has_warned: bool = False

    def check(self, checker: BatchChecker, batch: Any, number: int | None) -> Report:
        given, tries_tokenizer = self.arguments, self.passed < _TOKENIZER_TRIALS
        report = checker.check(batch, given.model, given.names, given.device, number, tries_tokenizer)
        if report.ok:
            self.passed += 1
            if report.has_remarks and not self.has_warned:
                logging.getLogger("datacheck").warning("%s", report)
                self.has_warned = True
        return report


class Checked(Generic[B]):
    """Stands in for a collate function, and has its attributes."""

    def __init__(self, collate_fn: Callable[..., B], arguments: _Arguments) -> None:
        self._collate_fn, self._series = collate_fn, _Series(arguments)

    def __call__(self, *examples: Any, **options: Any) -> B:
        batch = self._collate_fn(*examples, **options)
        self._series.check(self._series.arguments.checker(), batch, None).raise_if_failed()
        return batch

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._collate_fn, name)


class Guarded(Generic[B]):
    """Stands in for a loader: it has its length and attributes, and can be iterated as often."""

    def __init__(self, loader: Iterable[B], arguments: _Arguments, on_error: str) -> None:
        self._loader, self._arguments, self._on_error = loader, arguments, on_error
        self._stepped: Iterator[B] | None = None
        self.skipped = 0  # batches, over all epochs

    def __iter__(self) -> Iterator[B]:
        checker, series, numbers = self._arguments.checker(), _Series(self._arguments), count()

        def passes(batch: B) -> bool:
            if (report := series.check(checker, batch, next(numbers))).ok:
                return True
            if self._on_error == "raise":
                raise ValidationFailed(report)
            self.skipped += 1
            logging.getLogger("datacheck").warning("Skipped, %d so far. %s", self.skipped, report)
            return False

        # A generator would end with its first error, and silently drop the rest of the epoch.
        return filter(passes, self._loader)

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
