"""The host build of the page screen, from native/host/. Absent where there was no compiler."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A local file's descriptor or else -1, `Bytes.read_into`, and a function that expands a page with a codec.
# The views that these two are given last only for the call.
File: TypeAlias = tuple[
    int, Callable[[int, memoryview], int], Callable[[int, memoryview, int], memoryview | None]
]
# The values, the matches, the finite values, and the terms of their sum.
Counts: TypeAlias = tuple[int, int, int, list[tuple[int, int, int]]]
# As `StringSet.arrays`.
_TextSet: TypeAlias = tuple[NDArray[np.uint64], int, NDArray[np.int64], NDArray[np.int64], NDArray[np.uint8]]

instructions: str
"""The best instruction set that this processor has: "avx2" or "portable"."""

class Buffers:
    """Memory for one thread at a time."""

class Column:
    """A `ColumnPlan`, with its numbers as `ColumnPlan.bits` gives them."""

    def __init__(
        self,
        *,
        leaf: tuple[int, int, int, Sequence[int], int],  # the fields of `Leaf` in native/host/plan.h
        meaning: int,
        kind: int,
        refused_levels: int,  # a bit for each definition level
        lengths: Sequence[tuple[int, int]],
        links: Sequence[tuple[int, int, bool, bool]],  # other leaf, kind, include last, allow empty
        fork: tuple[int, int] | None,
        most_dictionary_entries: int | None,
    ) -> None: ...
    def test_numbers(
        self,
        low: int,
        high: int,
        whole: bool,
        accepts_nan: bool,
        allow: Sequence[int],  # distinct
        members: tuple[NDArray[np.uint64], int] | None,  # slots, shift
    ) -> None: ...
    def test_texts(self, members: _TextSet, allow: Sequence[bytes]) -> None: ...
    def test_padding(self, number: int, text: bytes, side: int, least_ids: int) -> None: ...
    def test_tokens(
        self, kind: int, ids: int, mask: int | None, token: int, number: int, flag: bool
    ) -> None: ...
    def count(self, numbers: Sequence[int], texts: Sequence[bytes], is_summed: bool) -> None:
        """Count the values that equal one of these distinct numbers or texts, and perhaps sum them all."""

class Screened:
    """What became of one chunk, and where its rows lie. Unless the verdict is 0, the rest means nothing."""

    verdict: int
    items: int
    can_be_thinned: bool
    candidates: bytes  # ascending rows, as uint32
    counts: Counts

def screen_group(
    columns: Sequence[Column],
    chunks: Sequence[tuple[int, int, int, int, int]],
    file: File,
    buffers: Buffers,
    read_size: int,
    waiting_rows: int,
    most_candidates: int,
    kept_bytes: int,
    portable: bool,
) -> list[Screened]: ...
def clear_files(
    columns: Sequence[Column],
    footer: bytes,  # of a file that pyarrow has opened
    leaves: int,
    paths: Sequence[bytes],
    sizes: Sequence[int],
    file: File,  # only its codecs are used
    buffers: Buffers,
    read_size: int,
    waiting_rows: int,
    portable: bool,
) -> list[list[tuple[int, list[int], list[Counts]]]]:
    """For each row group of each file: its rows, each column's items, and the counts of those with a gate.

    A file has none unless its footer is like the one given, and all its rows are clear.
    """

def cut(
    chunks: Sequence[Screened],
    rows: NDArray[np.uint32],
    outline: tuple[bytes, bytes, int],  # the footer's schema and key-value metadata, and its number of leaves
    file: File,
    buffers: Buffers,
    most_bytes: int,
    portable: bool,
) -> bytes | None:
    """A Parquet file with these rows of the chunks. None if they are too large, or the file has changed."""

def thin(
    chunk: Screened,
    rows: NDArray[np.uint32],
    order: int,
    file: File,
    compress: Callable[[int, memoryview], bytes],
    write: Callable[[memoryview], None],
    buffers: Buffers,
    portable: bool,
) -> tuple[int, int, int, int, int, int, int, bytes | None, bytes | None, bool] | None:
    """Write the chunk without these rows. Gives a `ThinChunk`, or None if the file has changed."""

def walk_footer(footer: bytearray, leaves: int) -> tuple[list[int], bytes, bytes] | None:
    """The fields of a `WalkedFooter`. None for a malformed one."""

def find_texts(
    members: _TextSet, offsets: NDArray[Any], content: NDArray[np.uint8], found: NDArray[np.bool_]
) -> None:
    """Fill `found` for the strings that the offsets, of 32 or 64 bits, split the content into."""

def fill_members(keys: NDArray[np.uint64], shift: int, slots: NDArray[np.uint64]) -> int:
    """Lay out `OrderedHashes`. Returns the slots used, or 0 if the keys repeat or crowd together."""

def unsnappy(stored: bytes, size: int, portable: bool) -> bytes | None: ...
def crc32(content: bytes, portable: bool) -> int: ...
