"""Loads on their way through one device. The thread that sends a load does not wait for it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from datacheck.columns.column import Indices
from datacheck.errors import RetryableError
from datacheck.gpu.builds import SCREEN
from datacheck.gpu.device import Device
from datacheck.gpu.job import GRID_ROWS
from datacheck.gpu.screen.load import Load, Room
from datacheck.gpu.screen.selection import ROW_RULES
from datacheck.gpu.screen.zstd import send_expanded
from datacheck.gpu.transfer import Ring, Workspace
from datacheck.rules.base import Marks
from datacheck.screen.base import Bytes, Left, Suspects
from datacheck.screen.chunks import CODECS

_RING_BUFFERS = 3
_WARP = 32
_MOST_THREADS = 256  # of a block, as in native/block.cuh
_WORK_A_THREAD = 256  # bytes or entries of the largest chunk, below which more threads would only wait

_Shape = tuple[tuple[int, ...], tuple[int]]  # of a grid, and of its blocks
# A chunk's number of values if it is clear, its candidate rows, why it is left, or the room that it lacked.
ChunkOutcome = int | Suspects | str | Room
Flight = Future[dict[str, ChunkOutcome]]


class Flights:
    """One more thread waits for the device, and gives each workspace back as soon as its load is through.

    So no sender holds device memory while it waits for more, and a flight may be abandoned at any time.
    """

    def __init__(self, cupy: Any, device: Device, read_size: int) -> None:
        self.device = device
        self._cuda = cupy.cuda
        self._read_size = read_size
        self._landing = ThreadPoolExecutor(1, "datacheck-gpu")

    def start(self, load: Load, file: Bytes) -> Flight:
        """Returns once the file has been read. Raises `TooLarge` if the load can never fit."""
        device, mirrored = self.device, load.job.mirrored
        buffer_size = min(self._read_size, load.layout.size)
        with device.current():
            # Stream 0 is for decoded batches, which should not queue behind a row group that was sent ahead.
            stream, *ring_streams = streams = [device.stream(1 + n) for n in range(1 + _RING_BUFFERS)]
            callers_stream = self._cuda.get_current_stream()
            work = device.budget.borrow(load.layout, mirrored + _RING_BUFFERS * buffer_size)
            try:
                known = _send_pages(load, file, Ring(work, mirrored, buffer_size, ring_streams))
                stream.use()
                load.job.send(work, load.write(work), stream)
                self._launch(load, work)
                work.fetch(load.chunks_at, mirrored, stream)
                # Waiting for a stream would spin on a core. Waiting for this event sleeps.
                fetched = self._cuda.Event(block=True, disable_timing=True)
                fetched.record(stream)
                return self._landing.submit(self._land, load, work, fetched, known)
            except BaseException:
                self._abandon(work, streams)
                raise
            finally:
                callers_stream.use()

    def _launch(self, load: Load, work: Workspace) -> None:
        device, count = self.device, len(load.placed)
        by_chunk = (-(-count // _WARP),), (_WARP,)
        # Writers start a page every 20,000 rows or sooner. A block that finds no page of its own just ends.
        pages = max(placed.chunk.entries for placed in load.placed.values()) // 16_384 + 2
        by_page = (min(pages, 2 * device.processors), min(count, GRID_ROWS)), (block_threads(load),)

        launches: list[tuple[str, _Shape]] = [("find_pages", by_chunk)]
        if any(placed.chunk.codec == CODECS["SNAPPY"] for placed in load.placed.values()):
            launches.append(("expand_pages", by_page))
        launches += ("inspect_pages", by_page), ("total_pages", by_chunk)
        if load.checks.rules:
            launches.append(("lay_out_pages", by_page))
        for name, shape in launches:
            device.kernel(SCREEN, name)(*shape, (work.address, work.address + load.chunks_at, count))
        if load.checks.rules:
            load.job.launch(device, work)

    def _land(
        self, load: Load, work: Workspace, fetched: Any, known: dict[str, ChunkOutcome]
    ) -> dict[str, ChunkOutcome]:
        try:
            with self.device.current():
                fetched.synchronize()
            return _outcomes(load, work) | known
        finally:
            self.device.budget.give_back(work)

    def _abandon(self, work: Workspace, streams: Sequence[Any]) -> None:
        for stream in streams:
            with suppress(RetryableError), self.device.current():
                stream.synchronize()
        self.device.budget.give_back(work)


def block_threads(load: Load) -> int:
    """How many threads share each page: a power of two."""
    largest = max(
        max(placed.chunk.entries, placed.chunk.end - placed.chunk.start, placed.room.expanded_bytes)
        for placed in load.placed.values()
    )
    return min(max(1 << (largest // _WORK_A_THREAD).bit_length(), _WARP), _MOST_THREADS)


def _send_pages(load: Load, file: Bytes, ring: Ring) -> dict[str, ChunkOutcome]:
    """Returns the outcomes that the host already knows."""
    known: dict[str, ChunkOutcome] = {}
    for extent in load.extents:
        pieces = ring.pieces(extent.place, extent.end - extent.start)
        if not all(file.read_into(extent.start + done, piece) == len(piece) for done, piece in pieces):
            ring.drain()
            return dict.fromkeys(load.placed, Left.MALFORMED_PAGE)
        for name in extent.names:
            placed = load.placed[name]
            placed.sent_bytes = placed.chunk.end - placed.chunk.start
    for name, placed in load.placed.items():
        if placed.chunk.codec == CODECS["ZSTD"] and (wanted := send_expanded(placed, file, ring)):
            known[name] = wanted
    ring.drain()  # The kernels run on another stream. Only the last buffer or two can still be on their way.
    return known


def _outcomes(load: Load, work: Workspace) -> dict[str, ChunkOutcome]:
    counts = load.job.counts(work)
    found = load.job.marks(work, counts) if load.selection.names_rows else None
    marked = [load.checks.rules[index] for index in np.flatnonzero(counts)]
    suspects = {rule.column: ROW_RULES.get(type(rule), Left.SUSPECT_VALUE) for rule in reversed(marked)}
    results: dict[str, ChunkOutcome] = {}
    for name, chunk in zip(load.placed, load.results(work), strict=True):
        if chunk.pages_wanted:
            results[name] = Room(chunk.pages_wanted, chunk.bytes_wanted)
        elif chunk.verdict:
            results[name] = Left.of_verdict(chunk.verdict)
        elif found and name in suspects:
            results[name] = Suspects(chunk.items, _rows_of(name, found))
        else:
            results[name] = suspects.get(name, chunk.items)
    return results


def _rows_of(column: str, found: list[Marks]) -> Indices:
    return np.unique(np.concatenate([marks.rows for marks in found if marks.rule.column == column]))
