"""Running a table of checks over one batch, with one synchronisation."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from datacheck.backends.base import Indices, Marks
from datacheck.backends.gpu.batch import JOB, Batch
from datacheck.backends.gpu.checks import Checks
from datacheck.backends.gpu.device import Device

# Up to this many marked items come back with the counts. A batch with more is run again, `by_row`.
RECORDS = 1024

_THREADS = 256
_ITEMS_A_BLOCK = 8 * _THREADS
_BLOCKS_A_PROCESSOR = 8
_GRID_ROWS = 2**16 - 1
_NONE: Indices = np.empty(0, np.int64)


def launch(
    device: Device, stream: Any, batch: Batch, checks: Checks, *, by_row: bool
) -> tuple[Indices, Indices]:
    """How many items each check marked, and where: as records, or `by_row` as a line of rows for each check.

    The stream is the current one. Both arrays are empty if nothing was marked.
    """
    count_of, layout, words, size = batch.counts.__getitem__, batch.layout, batch.words, len(checks.rules)
    row_stride = max(1, *map(count_of, checks.rows)) if by_row else 0
    tally_stride = max(1, *map(count_of, checks.tallied)) if checks.tallied else 0
    mark_bytes = 8 * size * row_stride if by_row else 24 * RECORDS
    levels_at = layout.reserve(8 * len(words))
    checks_at = layout.reserve(len(checks.table))
    counts_at = layout.reserve(8 + 8 * size)
    marks_at = layout.reserve(mark_bytes)
    tallies_at = layout.reserve(8 * len(checks.tallied) * tally_stride)
    blocks = min(
        max(map(count_of, checks.walked)) // _ITEMS_A_BLOCK + 1, _BLOCKS_A_PROCESSOR * device.processors
    )
    grid = blocks, min(size, _GRID_ROWS)

    with device.workspace(layout, tallies_at, stream) as work:
        for word, place, array in batch.staged:
            words[word] = work.address + place
            work.put(place, array)
        host = work.host.data
        JOB.pack_into(
            host,
            0,
            levels_at,
            checks_at,
            size,
            tallies_at,
            tally_stride,
            counts_at,
            marks_at,
            RECORDS,
            row_stride,
        )
        struct.pack_into(f"<{len(words)}q", host, levels_at, *words)
        host[checks_at : checks_at + len(checks.table)] = checks.table

        work.send(0, counts_at, stream)
        work.zero(counts_at, layout.size, stream)
        if checks.tallied:
            device.kernel("locate.cu", "gather_tallies")(grid, (_THREADS,), (work.address,))
        device.kernel("locate.cu", "mark_items")(grid, (_THREADS,), (work.address,))
        work.fetch(counts_at, tallies_at, stream)
        stream.synchronize()

        (records,) = struct.unpack_from("<q", host, counts_at)
        if not by_row and not records:
            return _NONE, _NONE
        counts = np.frombuffer(host, np.int64, size, counts_at + 8).copy()
        marks = np.frombuffer(host, np.int64, mark_bytes // 8, marks_at)
        return counts, (marks.reshape(size, row_stride) if by_row else marks.reshape(-1, 3)[:records]).copy()


def marks_of_records(checks: Checks, counts: Indices, records: Indices) -> list[Marks]:
    found = []
    for index in np.flatnonzero(counts):
        _, items, rows = records[records[:, 0] == index].T
        order = np.argsort(items)
        rows, firsts = np.unique(rows[order], return_index=True)
        found.append(Marks(checks.rules[index], rows, items[order][firsts], len(items)))
    return found


def marks_of_rows(checks: Checks, counts: Indices, lines: Indices) -> list[Marks]:
    return [
        Marks(rule, rows := np.flatnonzero(line), ~line[rows], int(count))
        for rule, count, line in zip(checks.rules, counts, lines, strict=True)
        if count
    ]
