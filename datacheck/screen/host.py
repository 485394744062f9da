"""The screen on the CPU: one call into the extension for each row group."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.screen.base import Bytes, Left, Outcome, Screen, Target
from datacheck.screen.chunks import find_chunks
from datacheck.screen.extension import native
from datacheck.screen.plan import KINDS, ColumnPlan, ScreenPlan, plan_layout

# In the order of `Side` and `LinkKind` in native/host/plan.h.
_SIDES = (None, "left", "right")
_LINK_KINDS = ("same_length", "sum", "offsets")


def host_screen() -> Screen | None:
    """None where the package was installed without a compiler."""
    return None if native is None else HostScreen()


@dataclass(frozen=True)
class HostScreen:
    read_size: int = 1 << 20
    waiting_rows: int = 1 << 22  # how far linked columns may get ahead of each other, over all links
    portable: bool = False  # do without the vector instructions that only some processors have

    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> HostFileScreen:
        return HostFileScreen(self, plan_layout(schema, targets))


class HostFileScreen:
    def __init__(self, settings: HostScreen, layout: ScreenPlan) -> None:
        self._settings = settings
        self._layout = layout
        self._columns = {name: _native_column(column, layout) for name, column in layout.columns.items()}

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        chunks, left = find_chunks(self._layout, footer, group, file, skip)
        results = native.screen_group(
            [self._columns[name] for name in chunks],
            list(chunks.values()),
            file.read_into,
            _thread.expand_zstd,
            _thread.buffers,
            self._settings.read_size,
            self._settings.waiting_rows,
            self._settings.portable,
        )
        outcome = Outcome(left=left)
        for name, result in zip(chunks, results, strict=True):
            if result >= 0:
                outcome.cleared[name] = result
            else:
                left[name] = Left.of_verdict(-result)
        return outcome


class _ThreadState(threading.local):
    """Kept from one row group to the next, and freed with its thread."""

    def __init__(self) -> None:
        self._zstd = pa.Codec("zstd")
        if native is not None:
            self.buffers = native.Buffers()

    def expand_zstd(self, stored: memoryview, size: int) -> memoryview | None:
        """With the very codec that would decode the page, so that both refuse the same streams."""
        try:
            return memoryview(self._zstd.decompress(stored, size))
        except (pa.ArrowException, OSError):
            return None


_thread = _ThreadState()


def _native_column(column: ColumnPlan, layout: ScreenPlan) -> native.Column:
    values, pad = column.values, column.padding
    table = None if values.members is None else values.members.table
    return native.Column(
        leaf=column.leaf,
        kind=KINDS.index(column.kind),
        nesting=(column.is_list, column.optional_rows, column.optional_elements),
        accepts_nulls=(column.accepts_null_rows, column.accepts_null_elements),
        lengths=(column.shortest, column.longest),
        bounds=(column.bits(values.low), column.bits(values.high)),
        whole=values.whole,
        accepts_nan=values.accepts_nan,
        allow=[column.bits(value) for value in values.allow],
        members=None if table is None else (table.slots, table.shift),
        padding=(column.bits(pad.value), _SIDES.index(pad.side), pad.least_ids) if pad else None,
        links=[
            (
                layout.columns[link.other].leaf,
                _LINK_KINDS.index(link.kind),
                link.include_last,
                link.allow_empty,
            )
            for link in column.links
        ],
    )
