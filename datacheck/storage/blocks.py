"""Which requests to make for the byte ranges that a reader is about to need."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from datacheck.limits import MIB

Span = tuple[int, int]  # start, end

HELD_BYTES = 160 * MIB  # for one row group; writers aim at 128
LONGEST_REQUEST = 8 * MIB
SHORTEST_REQUEST = MIB // 16  # and the longest gap that is fetched to save a request
BEHIND, AHEAD = 1, 2  # the blocks held around the one being read, where not all can be held


class Block(NamedTuple):
    start: int
    end: int
    series: range  # the indices of the blocks that one reader passes through along with this one


def plan_blocks(spans: Iterable[Span]) -> tuple[list[Block], bool]:
    """Blocks in ascending order, and whether all of them can be held at once.

    If not, each span is read through a window of its own, as the columns of a row group are decoded in step.
    """
    spans = sorted(spans)
    merged = _merged(spans, SHORTEST_REQUEST)
    total = sum(end - start for start, end in merged)
    fits = total <= HELD_BYTES
    blocks: list[Block] = []
    for start, end in merged if fits else _merged(spans, -1):
        share = (end - start) * HELD_BYTES // total // (BEHIND + 1 + AHEAD)
        size = LONGEST_REQUEST if fits else min(max(share, SHORTEST_REQUEST), LONGEST_REQUEST)
        starts = range(start, end, size)
        series = range(len(blocks), len(blocks) + len(starts))
        blocks += (Block(at, min(at + size, end), series) for at in starts)
    return blocks, fits


def _merged(ascending: list[Span], gap: int) -> list[Span]:
    merged: list[Span] = []
    for start, end in ascending:
        if merged and start - merged[-1][1] <= gap:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
