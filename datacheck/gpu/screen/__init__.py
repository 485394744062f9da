"""The screen on the GPU: a row group's stored bytes go to the device, and native/screen.cu does the rest."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pyarrow.parquet as pq

from datacheck.errors import RetryableError
from datacheck.gpu import GpuBackend
from datacheck.gpu.screen.flights import Flight, Flights
from datacheck.gpu.screen.load import Load, likely_room
from datacheck.gpu.screen.look import Room
from datacheck.gpu.screen.lookahead import Lookahead
from datacheck.gpu.screen.selection import Selection, linked_sets, vet_for_the_gpu
from datacheck.gpu.screen.self_test import screens_planted_faults
from datacheck.gpu.transfer import TooLarge
from datacheck.screen.base import Bytes, Left, Outcome, Screen, Suspects, Target
from datacheck.screen.chunks import Chunk, find_chunks
from datacheck.screen.extension import native
from datacheck.screen.plan import plan_layout, without_partner
from datacheck.storage.source import LocalSource

__all__ = ["gpu_screen"]

_SELECTIONS_KEPT = 64
_CODECS = ("UNCOMPRESSED", "SNAPPY", "ZSTD")


def gpu_screen(backend: GpuBackend) -> Screen:
    """It shares the backend's devices and their memory limit."""
    return GpuScreen(backend)


class GpuScreen:
    def __init__(self, backend: GpuBackend, read_size: int = 1 << 22, *, narrows: bool = True) -> None:
        """Without `narrows`, a chunk with a fault is left whole."""
        self._narrows = narrows
        self._backend = backend
        self._read_size = read_size
        self._trusted: dict[int, Flights] = {}
        self._testing = threading.Lock()

    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> GpuFileScreen:
        return GpuFileScreen(self._trusted_flights, schema, targets, narrows=self._narrows)

    def _trusted_flights(self) -> Flights:
        device = self._backend.device()
        with self._testing:
            if device.index not in self._trusted:
                flights = Flights(self._backend.cupy, device, self._read_size)
                if not screens_planted_faults(partial(GpuFileScreen, lambda: flights)):
                    raise RetryableError(f"GPU {device.index} failed the self-test of the page screen.")
                self._trusted[device.index] = flights
            return self._trusted[device.index]


class _Started(NamedTuple):
    """A row group that is on its way through the device."""

    chunks: dict[str, Chunk]
    rooms: dict[str, Room]
    left: dict[str, str]
    flight: Flight | None  # None unless its chunks fit on the device together


class GpuFileScreen:
    def __init__(
        self,
        flights: Callable[[], Flights],
        schema: pq.ParquetSchema,
        targets: Sequence[Target],
        *,
        narrows: bool = True,
    ) -> None:
        """`flights` gives those of the calling thread's device."""
        self._flights = flights
        self._lookahead: Lookahead[_Started] = Lookahead()
        self._narrows = narrows
        self._layout = plan_layout(schema, targets, vet_for_the_gpu)
        self._rules = {target.name: target.rules for target in targets}
        self._selections: dict[tuple[tuple[str, ...], bool], Selection] = {}

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        if native is None:
            # Only the extension can tell whether pyarrow would refuse a chunk for its statistics.
            return Outcome(left={name: Left.NO_COMPILER for name in self._rules if name not in skip})
        start = partial(self._start, file, footer, skip)
        # Of a remote file, only this row group has been fetched.
        if isinstance(file, LocalSource):
            request = footer, set(skip)
            started = self._lookahead.take(file, footer.num_row_groups, group, request, start)
        else:
            started = start(group)
        chunks, rooms, left, flight = started
        outcome = Outcome(left=left)
        if chunks:
            self._screen(file, chunks, rooms, outcome, narrows=self._narrows, flight=flight)
        screened = [*outcome.cleared, *outcome.narrowed]
        for name in without_partner([self._layout.columns[name] for name in screened], screened):
            outcome.cleared.pop(name, None)
            outcome.narrowed.pop(name, None)
            left[name] = Left.PARTNER_DECODED
        return outcome

    def _start(self, file: Bytes, footer: pq.FileMetaData, skip: Collection[str], group: int) -> _Started:
        chunks, left = find_chunks(self._layout, footer, group, file, skip, _CODECS)
        row_group, columns = footer.row_group(group), self._layout.columns
        rooms = {
            name: likely_room(chunk, row_group.column(columns[name].leaf.index))
            for name, chunk in chunks.items()
        }
        flight = None
        if chunks:
            with suppress(TooLarge):
                flight = self._send(file, chunks, rooms, narrows=self._narrows)
        return _Started(chunks, rooms, left, flight)

    def _screen(
        self,
        file: Bytes,
        chunks: dict[str, Chunk],
        rooms: dict[str, Room],
        outcome: Outcome,
        *,
        narrows: bool,
        flight: Flight | None = None,
    ) -> None:
        """`flight` is that of these very chunks, if they have been sent."""
        try:
            results = (flight or self._send(file, chunks, rooms, narrows=narrows)).result()
            if wanted := {name: room for name, room in results.items() if isinstance(room, Room)}:
                rooms |= wanted
                results = self._send(file, chunks, rooms, narrows=narrows).result()
        except TooLarge:
            sets = linked_sets([self._layout.columns[name] for name in chunks])
            if len(sets) > 1:
                first = set().union(*sets[: len(sets) // 2])
                for side in True, False:
                    half = {name: chunk for name, chunk in chunks.items() if (name in first) == side}
                    self._screen(file, half, rooms, outcome, narrows=narrows)
            elif narrows:  # They may fit without the room to name their rows.
                self._screen(file, chunks, rooms, outcome, narrows=False)
            else:
                outcome.left.update(dict.fromkeys(chunks, Left.TOO_LARGE_FOR_THE_GPU))
            return
        for name, result in results.items():
            if isinstance(result, int):
                outcome.cleared[name] = result
            elif isinstance(result, Suspects):
                outcome.narrowed[name] = result
            else:
                outcome.left[name] = result if isinstance(result, str) else Left.FILE_CHANGED

    def _send(
        self, file: Bytes, chunks: dict[str, Chunk], rooms: dict[str, Room], *, narrows: bool
    ) -> Flight:
        flights = self._flights()
        with flights.device.current():
            load = Load(flights.device, self._selection, chunks, rooms, narrows=narrows)
        return flights.start(load, file)

    def _selection(self, names: tuple[str, ...], names_rows: bool) -> Selection:
        if (selection := self._selections.get((names, names_rows))) is None:
            if len(self._selections) >= _SELECTIONS_KEPT:
                self._selections.clear()
            columns = [self._layout.columns[name] for name in names]
            selection = self._selections[names, names_rows] = Selection(
                columns, self._rules, names_rows=names_rows
            )
        return selection
