"""The screen on the GPU: a row group's stored bytes go to the device, and native/screen.cu does the rest."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial

import pyarrow.parquet as pq

from datacheck.errors import RetryableError
from datacheck.gpu import GpuBackend
from datacheck.gpu.device import Device
from datacheck.gpu.screen.load import Load, Room, likely_room
from datacheck.gpu.screen.run import run
from datacheck.gpu.screen.selection import Selection, linked_sets, vet_for_the_gpu
from datacheck.gpu.screen.self_test import screens_planted_faults
from datacheck.gpu.transfer import TooLarge
from datacheck.screen.base import Bytes, Left, Outcome, Screen, Target
from datacheck.screen.chunks import Chunk, find_chunks
from datacheck.screen.extension import native
from datacheck.screen.plan import plan_layout, without_partner

__all__ = ["gpu_screen"]

_SELECTIONS_KEPT = 64
_CODECS = ("UNCOMPRESSED", "SNAPPY", "ZSTD")


def gpu_screen(backend: GpuBackend) -> Screen:
    """It shares the backend's devices and their memory limit."""
    return GpuScreen(backend)


class GpuScreen:
    def __init__(self, backend: GpuBackend, read_size: int = 1 << 22) -> None:
        self._backend = backend
        self._read_size = read_size
        self._trusted: set[int] = set()
        self._testing = threading.Lock()

    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> GpuFileScreen:
        return GpuFileScreen(self._trusted_device, self._read_size, schema, targets)

    def _trusted_device(self) -> Device:
        device = self._backend.device()
        with self._testing:
            if device.index not in self._trusted:
                if not screens_planted_faults(partial(GpuFileScreen, lambda: device, self._read_size)):
                    raise RetryableError(f"GPU {device.index} failed the self-test of the page screen.")
                self._trusted.add(device.index)
        return device


class GpuFileScreen:
    def __init__(
        self,
        device: Callable[[], Device],
        read_size: int,
        schema: pq.ParquetSchema,
        targets: Sequence[Target],
    ) -> None:
        """`device` gives the calling thread's."""
        self._device = device
        self._read_size = read_size
        self._layout = plan_layout(schema, targets, vet_for_the_gpu)
        self._rules = {target.name: target.rules for target in targets}
        self._selections: dict[tuple[str, ...], Selection] = {}

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        if native is None:
            # Only the extension can tell whether pyarrow would refuse a chunk for its statistics.
            return Outcome(left={name: Left.NO_COMPILER for name in self._rules if name not in skip})
        chunks, left = find_chunks(self._layout, footer, group, file, skip, _CODECS)
        outcome = Outcome(left=left)
        if chunks:
            row_group, columns = footer.row_group(group), self._layout.columns
            rooms = {
                name: likely_room(chunk, row_group.column(columns[name].leaf.index))
                for name, chunk in chunks.items()
            }
            self._screen(file, chunks, rooms, outcome)
        cleared = [self._layout.columns[name] for name in outcome.cleared]
        for name in without_partner(cleared, outcome.cleared):
            del outcome.cleared[name]
            left[name] = Left.PARTNER_DECODED
        return outcome

    def _screen(
        self, file: Bytes, chunks: dict[str, Chunk], rooms: dict[str, Room], outcome: Outcome
    ) -> None:
        selection = self._selection(tuple(chunks))
        try:
            results = self._run(file, selection, chunks, rooms)
            if wanted := {name: room for name, room in results.items() if isinstance(room, Room)}:
                rooms |= wanted
                results = self._run(file, selection, chunks, rooms)
        except TooLarge:
            sets = linked_sets(selection.columns)
            if len(sets) == 1:
                outcome.left.update(dict.fromkeys(chunks, Left.TOO_LARGE_FOR_THE_GPU))
                return
            first = set().union(*sets[: len(sets) // 2])
            for side in True, False:
                half = {name: chunk for name, chunk in chunks.items() if (name in first) == side}
                self._screen(file, half, rooms, outcome)
            return
        for name, result in results.items():
            if isinstance(result, int):
                outcome.cleared[name] = result
            else:
                outcome.left[name] = result if isinstance(result, str) else Left.FILE_CHANGED

    def _run(
        self, file: Bytes, selection: Selection, chunks: dict[str, Chunk], rooms: dict[str, Room]
    ) -> dict[str, int | str | Room]:
        device = self._device()
        with device.current():
            return run(device, Load(device, selection, chunks, rooms), file, self._read_size)

    def _selection(self, names: tuple[str, ...]) -> Selection:
        if (selection := self._selections.get(names)) is None:
            if len(self._selections) >= _SELECTIONS_KEPT:
                self._selections.clear()
            columns = [self._layout.columns[name] for name in names]
            selection = self._selections[names] = Selection(columns, self._rules)
        return selection
