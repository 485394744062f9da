"""The host build of the page screen, from native/host/. Absent where there was no compiler."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

instructions: str
"""The best instruction set that this processor has: "avx2" or "portable"."""

class Buffers:
    """Memory for one thread at a time."""

class Column:
    """A `ColumnPlan`, with its numbers as `ColumnPlan.bits` gives them."""

    def __init__(
        self,
        *,
        leaf: int,
        kind: int,
        nesting: tuple[bool, bool, bool],  # a list, optional rows, optional elements
        accepts_nulls: tuple[bool, bool],  # rows, elements
        lengths: tuple[int, int],
        bounds: tuple[int, int],
        whole: bool,
        accepts_nan: bool,
        allow: Sequence[int],  # distinct
        members: tuple[NDArray[np.uint64], int] | None,  # slots, shift
        padding: tuple[int, int, int] | None,  # value, side, least ids
        links: Sequence[tuple[int, int, bool, bool]],  # other leaf, kind, include last, allow empty
    ) -> None: ...

def screen_group(
    columns: Sequence[Column],
    chunks: Sequence[tuple[int, int, int, int, int]],
    read_into: Callable[[int, memoryview], int],
    expand_zstd: Callable[[memoryview, int], memoryview | None],
    buffers: Buffers,
    read_size: int,
    waiting_rows: int,
    portable: bool,
) -> list[int]:
    """For each chunk, its number of values if it is clear, or else minus its verdict.

    The views given to the callbacks last only for the call.
    """

def shortest_bounds(footer: bytearray, leaves: int) -> list[int] | None:
    """For each leaf, the bytes in its shortest minimum or maximum, up to 8. None for a malformed footer."""

def fill_members(keys: NDArray[np.uint64], shift: int, slots: NDArray[np.uint64]) -> int:
    """Lay out `OrderedHashes`. Returns the slots used, or 0 if the keys repeat or crowd together."""

def unsnappy(stored: bytes, size: int, portable: bool) -> bytes | None: ...
def crc32(content: bytes, portable: bool) -> int: ...
