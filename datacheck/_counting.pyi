"""The host build of native/host/counting.cpp and lists.cpp. Absent where there was no compiler."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

def count_bins(
    values: NDArray[Any], exponent: int, first: int, counts: NDArray[np.int64], outside: NDArray[Any], /
) -> int:
    """Adds to `counts`, and returns how many values it put in `outside`. `first` is given as 64 bits."""

def count_repeats(values: NDArray[Any], low: int, span: int, counts: NDArray[Any], /) -> int:
    """Moves the distinct values to the front, ordered by their distance above `low`, and returns how many."""

def merge_counts(
    our_keys: NDArray[Any],
    our_counts: NDArray[Any],
    their_keys: NDArray[Any],
    their_counts: NDArray[Any],
    keys: NDArray[Any],
    counts: NDArray[Any],
    /,
) -> int:
    """Fills the last two arrays, and returns how far."""

def survey(
    values: NDArray[Any], magnitudes: NDArray[np.int64], /
) -> tuple[int, Any, Any, list[tuple[int, int, int]]]:
    """Adds to `magnitudes`. Returns the number of finite values, their least, greatest and exact sum."""

def sum_floats(values: NDArray[Any], /) -> tuple[int, list[tuple[int, int, int]]]:
    """The number of finite values, and their exact sum as `columns.counting.sum_of_terms` takes it."""

class TextTable:
    """The count of each distinct string. It is for one thread at a time."""

    def add(self, offsets: NDArray[Any], data: NDArray[np.uint8], times: NDArray[np.int64] | None, /) -> None:
        """Counts each string once, or so many `times`."""

    def __len__(self) -> int: ...
    def take(self) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.int64]]:
        """Empties the table, and returns its strings' offsets and bytes, and their counts."""

def count_comparing(
    offsets: NDArray[Any],
    values: NDArray[Any],
    order: int,
    sought: NDArray[Any],
    counts: NDArray[np.int64],
    /,
) -> None:
    """For each list, its elements that are below (-1), equal to (0) or above (1) its `sought`."""

def sum_squares(offsets: NDArray[Any], values: NDArray[np.float32], sums: NDArray[np.float64], /) -> None: ...
def gather(values: NDArray[Any], places: NDArray[Any], taken: NDArray[Any], /) -> None: ...
def flag_repeats(offsets: NDArray[Any], values: NDArray[Any], flags: NDArray[np.bool_], /) -> None:
    """Sets the flag of each element that equals an earlier one of its list."""

def flag_shared(
    offsets: NDArray[Any],
    values: NDArray[Any],
    their_offsets: NDArray[Any],
    their_values: NDArray[Any],
    flags: NDArray[np.bool_],
    /,
) -> None:
    """Sets the flag of each element that is in their list of the same row."""

def match_texts(
    offsets: NDArray[Any],
    data: NDArray[np.uint8],
    member_offsets: NDArray[np.int64],
    member_data: NDArray[np.uint8],
    places: NDArray[np.int64],
    flags: NDArray[np.bool_],
    /,
) -> None:
    """Whether each text equals the member at its place."""
