"""The screen on the GPU: a row group's stored bytes go to the device, and kernels/screen.cu does the rest."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow.parquet as pq

from datacheck.backends.gpu import GpuBackend
from datacheck.backends.gpu.transfer import TooLarge
from datacheck.screen.base import Bytes, Outcome, Screen, Target
from datacheck.screen.chunks import Chunk, find_chunks
from datacheck.screen.gpu.load import Load
from datacheck.screen.gpu.run import run
from datacheck.screen.gpu.selection import Selection, linked_sets
from datacheck.screen.plan import PARTNER_DECODED, Layout, plan_layout, without_partner

__all__ = ["gpu_screen"]

_SELECTIONS_KEPT = 64
_OUT_OF_ROOM = "page too large"  # also said of a chunk with more pages than there was room to list


def gpu_screen(backend: GpuBackend) -> Screen:
    """It shares the backend's devices and their memory limit."""
    return GpuScreen(backend)


@dataclass(frozen=True)
class GpuScreen:
    backend: GpuBackend
    read_size: int = 1 << 22

    def prepare(self, schema: pq.ParquetSchema, targets: Sequence[Target]) -> GpuFileScreen:
        return GpuFileScreen(self, plan_layout(schema, targets), targets)


class GpuFileScreen:
    def __init__(self, settings: GpuScreen, layout: Layout, targets: Sequence[Target]) -> None:
        self._settings = settings
        self._layout = layout
        self._rules = {target.name: target.rules for target in targets}
        self._selections: dict[tuple[str, ...], Selection] = {}

    def screen(self, file: Bytes, footer: pq.FileMetaData, group: int, skip: Collection[str]) -> Outcome:
        chunks, left = find_chunks(self._layout, footer, group, file.size, skip)
        outcome = Outcome(left=left)
        if chunks:
            self._screen(file, footer.row_group(group), chunks, outcome)
        cleared = [self._layout.columns[name] for name in outcome.cleared]
        for name in without_partner(cleared, outcome.cleared):
            del outcome.cleared[name]
            left[name] = PARTNER_DECODED
        return outcome

    def _screen(
        self, file: Bytes, row_group: pq.RowGroupMetaData, chunks: dict[str, Chunk], outcome: Outcome
    ) -> None:
        selection = self._selection(tuple(chunks))
        device = self._settings.backend.device()
        try:
            with device.current():
                for tiny_pages in False, True:
                    load = Load(device, selection, chunks, row_group, tiny_pages)
                    results = run(device, load, file, self._settings.read_size)
                    if _OUT_OF_ROOM not in results.values():
                        break
        except TooLarge:
            sets = linked_sets(selection.columns)
            if len(sets) == 1:
                outcome.left.update(dict.fromkeys(chunks, "too large for the GPU memory"))
                return
            first = set().union(*sets[: len(sets) // 2])
            for side in True, False:
                half = {name: chunk for name, chunk in chunks.items() if (name in first) == side}
                self._screen(file, row_group, half, outcome)
            return
        for name, result in results.items():
            if isinstance(result, str):
                outcome.left[name] = result
            else:
                outcome.cleared[name] = result

    def _selection(self, names: tuple[str, ...]) -> Selection:
        if (selection := self._selections.get(names)) is None:
            if len(self._selections) >= _SELECTIONS_KEPT:
                self._selections.clear()
            columns = [self._layout.columns[name] for name in names]
            selection = self._selections[names] = Selection(columns, self._rules)
        return selection
