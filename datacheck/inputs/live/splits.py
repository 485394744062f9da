"""Offsets and lengths as a loader gives them, which are checked before anything follows them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from datacheck.columns.column import Array, Indices
from datacheck.findings import Reason, Severity
from datacheck.inputs.live.arrays import HOST, compute, home_of, to_host

SUMMABLE = 2**31 - 1  # Lengths up to this cannot overflow a sum in 64 bits.


@dataclass(frozen=True)
class Fault:
    """A violation that is not a matter of a row's own values."""

    column: str
    reason: Reason
    declared: str
    rows: Indices
    values: Sequence[object]  # of the first few rows at least
    severity: Severity = "error"
    hint: str | None = None
    is_derived: bool = False  # from a split, so that it says nothing new if that is broken

    @classmethod
    def of_count(cls, column: str, declared: str, found: int, row: int = 0, **more: Any) -> Fault:
        return cls(column, "length_mismatch", declared, np.array([max(row, 0)]), [found], **more)


@dataclass(eq=False, slots=True)
class Split:
    """Splits `count` values among rows, by flat integer offsets or lengths or both."""

    name: str
    count: int
    offsets: Array | None
    lengths: Array | None
    include_last: bool = True
    empty_bag: Severity | None = None
    # A KeyedJaggedTensor has one split for all its keys. The rows of keys[k] start at starts[k].
    keys: Sequence[str] = ()
    starts: Sequence[int] = ()
    _closed: Array | None = field(default=None, init=False)
    _lengths: Array | None = field(default=None, init=False)

    @property
    def rows(self) -> int:
        """It is -1 if even the closing offset is missing."""
        return int(self.offsets.size - self.include_last if self.lengths is None else self.lengths.size)  # type: ignore[union-attr]

    @property
    def home(self) -> int:
        return max(HOST if each is None else home_of(each) for each in (self.offsets, self.lengths))

    @property
    def is_plausible(self) -> bool:
        """As far as the sizes tell."""
        if self.offsets is None or self.lengths is None:
            return self.rows >= 0
        return bool(self.offsets.size == self.lengths.size + 1)

    def on_host(self) -> Split:
        if self.home == HOST:
            return self
        return replace(self, offsets=to_host(self.offsets), lengths=to_host(self.lengths))

    def closed(self) -> Array:
        """Offsets as a backend takes them."""
        if self._closed is None:
            self._closed = compute(self._close, self.lengths if self.offsets is None else self.offsets)
        return self._closed

    def _close(self, xp: Any, given: Array) -> Array:
        if self.offsets is not None and self.include_last:
            return given if given.dtype in (np.int32, np.int64) else given.astype(np.int64)
        closed = xp.zeros(given.size + 1, np.int64)
        if self.offsets is None:
            xp.cumsum(given, dtype=np.int64, out=closed[1:])
        else:
            closed[:-1], closed[-1] = given, self.count
        return closed

    def row_lengths(self) -> Array:
        if self.lengths is None and self._lengths is None:
            self._lengths = compute(lambda xp, closed: closed[1:] - closed[:-1], self.closed())
        return self._lengths if self.lengths is None else self.lengths

    def faults(self) -> Iterator[Fault]:
        """For a split on the host."""
        is_sound = True
        for fault in (*self._in_lengths(), *self._in_offsets()):
            is_sound = False
            yield fault
        if not is_sound:
            return
        if self.offsets is not None and self.lengths is not None:
            declared = "lengths that agree with the offsets"
            if not self.is_plausible:
                yield Fault.of_count(self.name, f"{self.offsets.size - 1} {declared}", self.lengths.size)
            elif (differs := np.diff(self.offsets) != self.lengths).any():
                yield from self._at("length_mismatch", declared, np.flatnonzero(differs), self.lengths)
        elif self.empty_bag and not self.row_lengths().all():
            empty = np.flatnonzero(self.row_lengths() == 0)
            yield from self._at("empty_bag", "no empty bags", empty, self.offsets, severity=self.empty_bag)

    def _in_lengths(self) -> Iterator[Fault]:
        if (lengths := self.lengths) is None:
            return
        # Seen as unsigned, a negative length is huge, so one pass checks both ends.
        most = min(SUMMABLE, np.iinfo(lengths.dtype).max)
        if lengths.view(f"u{lengths.itemsize}").max(initial=0) <= most:
            total = int(lengths.sum(dtype=np.int64))
        elif len(negative := np.flatnonzero(lengths < 0)):
            yield from self._at("negative_length", "0 or more", negative, lengths)
            return
        else:
            total = sum(lengths.tolist())
        if total != self.count:
            declared = f"lengths that sum to the number of values, {self.count}"
            yield Fault.of_count(self.name, declared, total, self._last_row())

    def _in_offsets(self) -> Iterator[Fault]:
        if (offsets := self.offsets) is None:
            return
        if not offsets.size:
            if self.count or self.include_last:
                yield Fault(self.name, "offsets_start", "offsets start at 0", np.array([0]), [None])
            return
        first, last, falls = int(offsets[0]), int(offsets[-1]), offsets[1:] < offsets[:-1]
        if first:
            are_lengths = sum(offsets.tolist()) == self.count
            hint = "They sum to the number of values: likely they are lengths." if are_lengths else None
            yield from self._at("offsets_start", "offsets start at 0", np.array([0]), offsets, hint=hint)
        if falls.any():
            yield from self._at("offsets_order", "offsets never decrease", np.flatnonzero(falls), offsets[1:])
        if last > self.count or (self.include_last and last < self.count):
            bound = "equals" if self.include_last else "is at most"
            declared = f"the last offset {bound} the number of values, {self.count}"
            hint = "The last offset is short of the end: perhaps the closing offset is missing."
            row = np.array([self._last_row()])
            yield Fault(
                self.name, "offsets_end", declared, row, [last], hint=hint if last < self.count else None
            )

    def _last_row(self) -> int:
        return max(0, self.rows - 1 - (self.starts[-1] if self.starts else 0))

    def _at(
        self, reason: Reason, declared: str, rows: Indices, values: Array, **more: Any
    ) -> Iterator[Fault]:
        """A fault for each key that these rows belong to."""
        starts = self.starts or [0]
        for key, start, own in zip(
            self.keys or [self.name], starts, np.split(rows, np.searchsorted(rows, starts[1:])), strict=True
        ):
            if len(own):
                yield Fault(key, reason, declared, own - start, values[own], **more)
