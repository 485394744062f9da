"""The host build of native/host/sizes.cpp. Absent where there was no compiler."""

import numpy as np
from numpy.typing import NDArray

def count_row_starts(
    levels: NDArray[np.uint8], width: int, entries: int, block: int, starts: NDArray[np.uint32], /
) -> bool:
    """Adds to `starts` the rows that start in each block of repetition levels. False if malformed."""

def longest_text(dictionary_page: NDArray[np.uint8], /) -> int: ...
def longest_prefix(delta_values: NDArray[np.uint8], /) -> int: ...
def end_of_modest_pages(descriptor: int, start: int, end: int, most_bytes: int, /) -> int:
    """Where the first page starts whose header is not tidy, or claims more than `most_bytes`."""

def page_sizes(start: memoryview, /) -> tuple[int, int, int, int, int, bool] | None:
    """None unless `start` begins with a tidy page header.

    Otherwise the bytes of that header, and of the body as stored, as expanded and left uncompressed; the
    page's entries, or 0 for a dictionary; and whether it has a checksum.
    """
