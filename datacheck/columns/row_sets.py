"""Sets of a file's rows in forms that are small enough to send to a worker."""

from __future__ import annotations

import zlib

import numpy as np

from datacheck.columns.column import NO_ITEMS, Array, Indices


def pack_rows(rows: Indices) -> bytes:
    steps = np.diff(np.sort(rows).astype("<i8"), prepend=-1)
    return zlib.compress(steps[steps > 0].tobytes(), 1) if len(steps) else b""


def unpack_rows(packed: bytes) -> Indices:
    """Ascending, and each once."""
    return np.cumsum(np.frombuffer(zlib.decompress(packed), "<i8")) - 1 if packed else NO_ITEMS


class RowBitmap:
    """A bit for each row, so that it stays small when most rows are in it."""

    def __init__(self, packed: bytes = b"") -> None:
        self._bits: Array = np.frombuffer(zlib.decompress(packed) if packed else b"", np.uint8)

    def add(self, ascending: Indices) -> None:
        if (lacking := int(ascending[-1]) // 8 + 1 - len(self._bits)) > 0:
            self._bits = np.pad(self._bits, (0, max(lacking, len(self._bits) // 2)))
        np.bitwise_or.at(self._bits, ascending >> 3, (1 << (ascending & 7)).astype(np.uint8))

    def packed(self) -> bytes:
        return zlib.compress(self._bits.tobytes().rstrip(b"\0"), 1)

    def within(self, rows: range) -> Indices:
        first = rows.start // 8
        bits = np.unpackbits(self._bits[first : rows.stop // 8 + 1], bitorder="little")
        found: Indices = np.flatnonzero(bits[rows.start - 8 * first : rows.stop - 8 * first].view(bool))
        return found + rows.start
