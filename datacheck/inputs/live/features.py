"""One batch's features, each as it was given and not yet trusted."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from math import prod

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array, Column
from datacheck.findings import Finding
from datacheck.inputs.live.arrays import HOST, Importer, compute, flat, home_of, to_host
from datacheck.inputs.live.splits import Split
from datacheck.inputs.part import Fault

_KEPT_LISTS = 4096


@dataclass(eq=False, slots=True)
class ArrayFeature:
    """The first axis of `values` is the rows, or what `split` shares among them. Further axes are lists."""

    values: Array
    split: Split | None = None
    span: range | None = None  # which of the split's rows are its own, if not all

    @property
    def rows(self) -> int:
        if self.split is None:
            return len(self.values)
        return self.split.rows if self.span is None else len(self.span)

    @property
    def size(self) -> int:
        return int(self.values.size)

    @property
    def home(self) -> int:
        return max(home_of(self.values), self.split.home if self.split else HOST)

    @property
    def type(self) -> pa.DataType:
        type = pa.from_numpy_dtype(self.values.dtype)
        for width in self.values.shape[:0:-1]:
            type = pa.list_(type, width)
        return pa.large_list(type) if self.split else type

    def numbers(self) -> Column:
        """Its values alone, as if each were a row."""
        values = self.values
        if values.strides != (values.itemsize,):
            values = flat(values)
        return Column((), (None,), values.view(np.uint8) if values.dtype.kind == "b" else values)

    def lengths(self) -> Column:
        assert self.split and self.span is not None
        return Column((), (None,), self.split.row_lengths()[self.span.start : self.span.stop])

    def column(self) -> Column:
        """On the host its split must be sound. A kernel stays inside its arrays whatever the offsets say."""
        levels, shape = [], self.values.shape
        if self.split and (span := self.span) is not None:
            closed = self.split.closed()[span.start : span.stop + 1]
            levels.append(compute(lambda xp, closed: closed - closed[:1], closed))
        elif self.split:
            levels.append(self.split.closed())
        elif len(shape) == 2:  # the usual case, padded lists
            return Column((_even_offsets(self.values, *shape),), (None, None), self.numbers().values)
        for axis in range(1, len(shape)):
            levels.append(_even_offsets(self.values, prod(shape[:axis]), shape[axis]))
        return Column(tuple(levels), (None,) * (len(levels) + 1), self.numbers().values)

    def column_on_host(self) -> Column:
        return ArrayFeature(to_host(self.values), self.split and self.split.on_host(), self.span).column()


def _even_offsets(beside: Array, lists: int, width: int) -> Array:
    if isinstance(beside, np.ndarray):
        return _even_offsets_on_host(lists, width) if lists <= _KEPT_LISTS else np.arange(lists + 1) * width
    if not width:
        return compute(lambda xp, _: xp.zeros(lists + 1, np.int64), beside)
    return compute(lambda xp, _: xp.arange(0, lists * width + 1, width, dtype=np.int64), beside)


@lru_cache(maxsize=64)
def _even_offsets_on_host(lists: int, width: int) -> Array:
    """Features of one shape share the array, so a rule sees at once that their lists line up."""
    offsets = np.arange(lists + 1) * width
    offsets.flags.writeable = False
    return offsets


@dataclass(eq=False, slots=True)
class ArrowFeature:
    """A feature that came through Arrow: on the host, soundly split, and perhaps with nulls or text."""

    decoded: Column
    type: pa.DataType
    split = None
    home = HOST

    @property
    def rows(self) -> int:
        return self.decoded.rows

    @property
    def size(self) -> int:
        return len(self.decoded.values)

    def column(self) -> Column:
        return self.decoded


@dataclass(eq=False, slots=True)
class Reading:
    importer: Importer
    features: dict[str, ArrayFeature | ArrowFeature] = field(default_factory=dict)
    splits: list[Split] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)  # of the features that are checked
    uncounted: set[str] = field(default_factory=set)  # features that need not have the batch's rows
    # What has already shown, and the features that cannot be checked for it.
    faults: list[Fault] = field(default_factory=list)
    derived_faults: list[Fault] = field(default_factory=list)  # they say nothing new if a split is broken
    findings: list[Finding] = field(default_factory=list)
    broken: set[str] = field(default_factory=set)
    _on_host: dict[Split, Split] = field(default_factory=dict)

    def split(self, name: str, count: int, offsets: Array | None, lengths: Array | None) -> Split | None:
        """None, with a finding, if these cannot be offsets and lengths at all."""
        arrays = []
        for what, array in ("offsets", offsets), ("lengths", lengths):
            if array is not None and (array.ndim != 1 or (array.dtype.kind not in "iu" and array.size)):
                message = (
                    f"Its {what} are {array.dtype} of shape {array.shape}, not integers in one dimension."
                )
                self.findings.append(Finding.error("wrong_type", message, column=name))
                return None
            # Torch makes an empty tensor of floats unless told otherwise.
            arrays.append(None if array is None else flat(array) if array.size else _no_integers(array))
        self.splits.append(split := Split(name, count, arrays[0], arrays[1]))
        return split

    def add(self, name: str, values: Array, split: Split | None) -> None:
        """A ragged feature. Without a split it is there, but cannot be checked."""
        self.features[name] = ArrayFeature(values, split or Split(name, 0, None, np.empty(0, np.int64)))
        if split is None:
            self.broken.add(name)

    def split_on_host(self, split: Split) -> Split:
        if split not in self._on_host:
            self._on_host[split] = split.on_host()
        return self._on_host[split]

    def column_on_host(self, name: str) -> Column:
        feature = self.features[name]
        if isinstance(feature, ArrayFeature) and feature.home != HOST:
            split = feature.split and self.split_on_host(feature.split)
            feature = ArrayFeature(to_host(feature.values), split, feature.span)
        return feature.column()


def _no_integers(empty: Array) -> Array:
    return empty if empty.dtype.kind in "iu" else compute(lambda xp, _: xp.zeros(0, np.int64), empty)
