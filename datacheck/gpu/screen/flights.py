"""Loads on their way through one device. The thread that sends a load does not wait for it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from datacheck.errors import RetryableError
from datacheck.gpu.builds import SCREEN
from datacheck.gpu.device import Device
from datacheck.gpu.job import GRID_ROWS
from datacheck.gpu.screen.load import Load
from datacheck.gpu.screen.look import Look, Room
from datacheck.gpu.screen.selection import ROW_RULES, linked_sets
from datacheck.gpu.screen.zstd import send_expanded
from datacheck.gpu.transfer import Ring, Workspace
from datacheck.screen.base import Bytes, Left, Suspects
from datacheck.screen.chunks import CODECS
from datacheck.screen.host import rows_worth_cutting

_RING_BUFFERS = 3
_LANDING_THREADS = 16  # so that a second look holds up no other flight
_WARP = 32
_MOST_THREADS = 256  # of a block, as in native/block.cuh
_WORK_A_THREAD = 256  # bytes or entries of the largest chunk, below which more threads would only wait
_SUSPECT = Left.SUSPECT_VALUE, Left.SUSPECT_NULL, *ROW_RULES.values()

_Shape = tuple[tuple[int, ...], tuple[int]]  # of a grid, and of its blocks
# A chunk's number of values if it is clear, its candidate rows, why it is left, or the room that it lacked.
ChunkOutcome = int | Suspects | str | Room
Flight = Future[dict[str, ChunkOutcome]]


class Flights:
    """Other threads wait for the device, and give each workspace back as soon as its load is through.

    So no sender holds device memory while it waits for more, and a flight may be abandoned at any time.
    """

    def __init__(self, cupy: Any, device: Device, read_size: int) -> None:
        self.device = device
        self._cuda = cupy.cuda
        self._read_size = read_size
        self._landing = ThreadPoolExecutor(_LANDING_THREADS, "datacheck-gpu")

    def start(self, load: Load, file: Bytes) -> Flight:
        """Returns once the file has been read. Raises `TooLarge` if the load can never fit."""
        device, mirrored = self.device, load.mirrored
        buffer_size = min(self._read_size, load.layout.size)
        with device.current():
            # Stream 0 is for decoded batches, which should not queue behind a row group that was sent ahead.
            stream, *ring_streams = streams = [device.stream(1 + n) for n in range(1 + _RING_BUFFERS)]
            callers_stream = self._cuda.get_current_stream()
            work = device.budget.borrow(load.layout, mirrored + _RING_BUFFERS * buffer_size)
            try:
                known = _send_pages(load, file, Ring(work, mirrored, buffer_size, ring_streams))
                fetched = self._queue(load, load.first_look, work, stream)
                return self._landing.submit(self._land, load, work, fetched, known)
            except BaseException:
                self._wait_quietly(streams)
                device.budget.give_back(work)
                raise
            finally:
                callers_stream.use()

    def _queue(self, load: Load, look: Look, work: Workspace, stream: Any) -> Any:
        """Makes the stream current. Returns an event that follows the look's verdicts to the host."""
        stream.use()
        look.job.send(work, look.write(work, load.placed), stream)
        self._launch(load, look, work)
        work.fetch(look.chunks_at, look.job.counts_end, stream)
        # Waiting for a stream would spin on a core. Waiting for this event sleeps.
        fetched = self._cuda.Event(block=True, disable_timing=True)
        fetched.record(stream)
        return fetched

    def _launch(self, load: Load, look: Look, work: Workspace) -> None:
        device, count = self.device, len(look.names)
        by_chunk = (-(-count // _WARP),), (_WARP,)
        # Writers start a page every 20,000 rows or sooner. A block that finds no page of its own just ends.
        pages = max(placed.chunk.entries for placed in load.placed.values()) // 16_384 + 2
        by_page = (min(pages, 2 * device.processors), min(count, GRID_ROWS)), (block_threads(load),)

        launches: list[tuple[str, _Shape]] = [("find_pages", by_chunk)]
        if any(placed.chunk.codec == CODECS["SNAPPY"] for placed in load.placed.values()):
            launches.append(("expand_pages", by_page))
        launches += ("inspect_pages", by_page), ("total_pages", by_chunk)
        if look.checks.rules:
            launches.append(("lay_out_pages", by_page))
        for name, shape in launches:
            device.kernel(SCREEN, name)(*shape, (work.address, work.address + look.chunks_at, count))
        if look.checks.rules:
            look.job.launch(device, work)

    def _land(
        self, load: Load, work: Workspace, fetched: Any, known: dict[str, ChunkOutcome]
    ) -> dict[str, ChunkOutcome]:
        try:
            with self.device.current():
                fetched.synchronize()
                first = _outcomes(load.first_look, work) | known
                names = _worth_a_second_look(load, first)
                return first | self._narrow(load, names, work, first) if names else first
        finally:
            self.device.budget.give_back(work)

    def _narrow(
        self, load: Load, names: tuple[str, ...], work: Workspace, first: dict[str, ChunkOutcome]
    ) -> dict[str, ChunkOutcome]:
        """The first look compared nothing with a suspect partner, so only this one can clear these chunks."""
        look, stream = load.second_look(names), self.device.stream()
        try:
            self._queue(load, look, work, stream).synchronize()
            second, results = _outcomes(look, work), look.results(work)
            marked = np.flatnonzero(look.job.counts(work)).tolist()
            for name in names:
                if second[name] not in _SUSPECT or results[name].verdict:
                    continue
                checks = [check for check in marked if look.checks.rules[check].column == name]
                rows = np.unique(np.concatenate([look.job.rows_of_one(work, n, stream) for n in checks]))
                if len(rows) <= rows_worth_cutting(load.placed[name].chunk.rows):
                    second[name] = Suspects(results[name].items, rows)
        except BaseException:
            self._wait_quietly([stream])
            raise
        # Of two reasons to leave a chunk, the first look's is the more exact.
        both_left = [name for name in names if isinstance(first[name], str) and isinstance(second[name], str)]
        return second | {name: first[name] for name in both_left}

    def _wait_quietly(self, streams: Sequence[Any]) -> None:
        for stream in streams:
            with suppress(RetryableError), self.device.current():
                stream.synchronize()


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


def _outcomes(look: Look, work: Workspace) -> dict[str, ChunkOutcome]:
    marked = [look.checks.rules[index] for index in np.flatnonzero(look.job.counts(work))]
    suspects = {rule.column: ROW_RULES.get(type(rule), Left.SUSPECT_VALUE) for rule in reversed(marked)}
    results: dict[str, ChunkOutcome] = {}
    for name, chunk in look.results(work).items():
        if chunk.pages_wanted:
            results[name] = Room(chunk.pages_wanted, chunk.bytes_wanted)
        elif chunk.verdict:
            results[name] = Left.of_verdict(chunk.verdict)
        else:
            results[name] = suspects.get(name, chunk.items)
    return results


def _worth_a_second_look(load: Load, first: dict[str, ChunkOutcome]) -> tuple[str, ...]:
    """The suspect chunks, with those that are linked to them."""
    suspects = {name for name, outcome in first.items() if outcome in _SUSPECT}
    will_be_sent_again = any(isinstance(outcome, Room) for outcome in first.values())
    if not suspects or not load.narrows or will_be_sent_again:
        return ()
    sets = linked_sets(load.first_look.selection.columns)
    names = {name for linked in sets if linked & suspects for name in linked}
    return tuple(name for name in load.placed if name in names)
