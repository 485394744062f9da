"""The host build of native/host/counting.cpp. Absent where there was no compiler."""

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

def sum_floats(values: NDArray[Any], /) -> tuple[int, list[tuple[int, int, int]]]:
    """The number of finite values, and their exact sum as `columns.counting.sum_of_terms` takes it."""
