"""Taking one load through the device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Indices
from datacheck.gpu.builds import SCREEN
from datacheck.gpu.device import Device
from datacheck.gpu.job import GRID_ROWS
from datacheck.gpu.screen.load import CHUNK, PAGE, Load, Room
from datacheck.gpu.screen.selection import ROW_RULES
from datacheck.gpu.transfer import Ring, Workspace
from datacheck.rules.base import Marks
from datacheck.screen.base import Bytes, Left, Suspects

_RING_BUFFERS = 3
_WARP, _BLOCK_WARPS = 32, 4

# A chunk's number of values if it is clear, its candidate rows, why it is left, or the room that it lacked.
ChunkOutcome = int | Suspects | str | Room


def run(device: Device, load: Load, file: Bytes, read_size: int) -> dict[str, ChunkOutcome]:
    job, count = load.job, len(load.placed)
    stream, *ring_streams = (device.stream(number) for number in range(1 + _RING_BUFFERS))
    buffer_size = min(read_size, load.layout.size)
    page_tables_at = job.mirrored + _RING_BUFFERS * buffer_size
    zstd_pages = sum(placed.page_room for placed in load.placed.values() if placed.extent.zstd)
    pinned = page_tables_at + PAGE.itemsize * zstd_pages

    with device.workspace(load.layout, pinned, stream, *ring_streams) as work:

        def launch(name: str, grid: tuple[int, ...], threads: int) -> None:
            device.kernel(SCREEN, name)(
                grid, (threads,), (work.address, work.address + load.chunks_at, count)
            )

        ring = Ring(work, job.mirrored, buffer_size, ring_streams)
        zstd_bytes = _send_stored(load, file, ring)
        if zstd_bytes is None:
            return dict.fromkeys(load.placed, Left.MALFORMED_PAGE)
        job.send(work, load.write(work), stream)

        by_chunk = (-(-count // _WARP),)
        # Writers start a page every 20,000 rows or sooner. A warp that finds no page of its own just ends.
        pages = max(placed.chunk.entries for placed in load.placed.values()) // 4096 + 1
        by_page = min(-(-pages // _BLOCK_WARPS), 2 * device.processors), min(count, GRID_ROWS)
        launch("find_pages", by_chunk, _WARP)
        broken = set(_expand_zstd(load, zstd_bytes, work, page_tables_at, ring, stream)) if zstd_bytes else ()
        ring.drain()
        launch("inspect_pages", by_page, _WARP * _BLOCK_WARPS)
        launch("total_pages", by_chunk, _WARP)
        launch("lay_out_pages", by_page, _WARP * _BLOCK_WARPS)
        if load.checks.rules:
            job.launch(device, work)
        work.fetch(load.chunks_at, job.mirrored, stream)
        stream.synchronize()
        chunks = load.results(work)
        counts = job.counts(work)
        found = job.marks(work, counts) if load.names_rows else None

    marked = [load.checks.rules[index] for index in np.flatnonzero(counts)]
    suspects = {rule.column: ROW_RULES.get(type(rule), Left.SUSPECT_VALUE) for rule in reversed(marked)}
    results: dict[str, ChunkOutcome] = {}
    for name, chunk in zip(load.placed, chunks, strict=True):
        if name in broken or chunk.torn_rows:
            results[name] = Left.MALFORMED_PAGE
        elif chunk.pages_wanted:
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


def _send_stored(load: Load, file: Bytes, ring: Ring) -> dict[int, memoryview] | None:
    """Returns the zstd extents by their place, as the host needs them again. None if the file ends early."""
    kept = {}
    whole = True
    for extent in load.extents:
        size = extent.end - extent.start
        if extent.zstd:
            kept[extent.place] = stored = np.empty(size, np.uint8).data
            whole &= file.read_into(extent.start, stored) == size
            _send(ring, extent.place, stored)
        else:
            for done, piece in ring.pieces(extent.place, size):
                whole &= file.read_into(extent.start + done, piece) == len(piece)
    ring.drain()
    return kept if whole else None


def _expand_zstd(
    load: Load, stored: dict[int, memoryview], work: Workspace, tables_at: int, ring: Ring, stream: Any
) -> Iterator[str]:
    """Send the pages that the device found, expanded. Yields the columns with a page that does not expand."""
    table_of = {}
    for name, placed in load.placed.items():
        if placed.extent.zstd:
            size, table_of[name] = PAGE.itemsize * placed.page_room, tables_at
            work.fetch(placed.pages_at, placed.pages_at + size, stream, host_start=tables_at)
            tables_at += size
    work.fetch(load.chunks_at, load.chunks_at + CHUNK.itemsize * len(load.placed), stream)
    stream.synchronize()

    # The very codec that would decode the page, so that both refuse the same streams.
    codec = pa.Codec("zstd")
    for (name, placed), chunk in zip(load.placed.items(), load.results(work), strict=True):
        if chunk.verdict or name not in table_of:
            continue
        pages, place = (
            np.frombuffer(work.host, PAGE, chunk.page_count, table_of[name]).tolist(),
            placed.extent.place,
        )
        for packed_at, packed_bytes, rest_at, rest_bytes in pages:
            if not packed_bytes:
                continue
            try:
                expanded = codec.decompress(stored[place][packed_at - place :][:packed_bytes], rest_bytes)
            except (pa.ArrowException, OSError):
                yield name
                break
            _send(ring, rest_at, memoryview(expanded).cast("B"))


def _send(ring: Ring, place: int, content: memoryview) -> None:
    for done, piece in ring.pieces(place, len(content)):
        # NumPy copies without holding the GIL.
        np.asarray(piece)[:] = np.asarray(content[done : done + len(piece)])
