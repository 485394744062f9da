"""Finding equal integers within each list, or in two lists of one row.

Without the compiled loops, hashes name the suspects among a few thousand elements at a time.
Only comparing the suspects themselves condemns one, so the result is exact.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from datacheck.columns import list_loops
from datacheck.columns.column import NO_ITEMS, Array, Indices

_BLOCK, _SLOTS = 1 << 14, 1 << 20
_SPREAD = 2_654_435_761  # 2**32 over the golden ratio, which keeps the lists' hashes far apart


def repeats(offsets: Array, values: Array) -> Indices:
    """The elements that equal an earlier one of their list."""
    if (compiled := list_loops.repeats(offsets, values)) is not None:
        return compiled
    found = [NO_ITEMS]
    for first, stop in _blocks(offsets):
        hashes = _hashes(offsets, values, first, stop, np.uint32)
        ordered = np.sort(hashes)
        if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
            is_suspect = twice.take(np.searchsorted(twice, hashes), mode="clip") == hashes
            found.append(is_suspect.nonzero()[0] + int(offsets[first]))
    suspects = np.concatenate(found)
    order, is_new = _grouped(_lists_of(offsets, suspects), values[suspects])
    return np.sort(suspects[order[~is_new]])


def shared(offsets: Array, values: Array, other_offsets: Array, other_values: Array) -> Indices:
    """The elements that are also in the other list of their row."""
    if (compiled := list_loops.shared(offsets, values, other_offsets, other_values)) is not None:
        return compiled
    is_taken, ours, theirs = np.zeros(_SLOTS, bool), [NO_ITEMS], [NO_ITEMS]

    def meeting(slots: Indices, filled: Indices) -> Indices:
        is_taken[filled] = True
        met: Indices = is_taken.take(slots).nonzero()[0]
        is_taken[filled] = False
        return met

    for first, stop in _blocks(offsets.astype(np.int64) + other_offsets):
        own = _hashes(offsets, values, first, stop, np.int64) & (_SLOTS - 1)
        other = _hashes(other_offsets, other_values, first, stop, np.int64) & (_SLOTS - 1)
        met = meeting(own, other)
        ours.append(met + int(offsets[first]))
        theirs.append(meeting(other, own[met]) + int(other_offsets[first]))
    suspects, partners = np.concatenate(ours), np.concatenate(theirs)
    # The partners stand first, so a group that has one begins with it.
    order, is_new = _grouped(
        np.concatenate([_lists_of(other_offsets, partners), _lists_of(offsets, suspects)]),
        np.concatenate([other_values[partners], values[suspects]]),
    )
    is_partner = order < len(partners)
    has_partner = is_partner[is_new][np.cumsum(is_new) - 1]
    return np.sort(suspects[order[has_partner & ~is_partner] - len(partners)])


def _blocks(offsets: Array) -> Iterator[tuple[int, int]]:
    """Runs of whole lists."""
    starts = np.searchsorted(offsets, np.arange(0, offsets[-1], _BLOCK, dtype=offsets.dtype))
    return pairwise(dict.fromkeys([*starts.tolist(), len(offsets) - 1]))


def _hashes(offsets: Array, values: Array, first: int, stop: int, dtype: type[np.integer]) -> Array:
    """Equal values of one list get the same."""
    bounds = offsets[first : stop + 1]
    hashes = (np.arange(stop - first, dtype=dtype) * _SPREAD).repeat(bounds[1:] - bounds[:-1])
    hashes += values[bounds[0] : bounds[-1]].astype(dtype, copy=False)
    return hashes


def _lists_of(offsets: Array, items: Indices) -> Indices:
    lists: Indices = np.searchsorted(offsets, items.astype(offsets.dtype), side="right") - 1
    return lists


def _grouped(lists: Indices, values: Array) -> tuple[Indices, Array]:
    """A stable order by list and value, and in that order whether each differs from the one before."""
    order = np.lexsort((values, lists))
    lists, values = lists[order], values[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (lists[1:] != lists[:-1]) | (values[1:] != values[:-1])
    return order, is_new
