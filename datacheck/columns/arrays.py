"""Between NumPy and Arrow by buffers.

pyarrow's own conversions import pandas wherever it is installed, which takes as long as scanning a few
hundred million ids.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_numpy(numbers: NDArray[Any], nulls: NDArray[np.bool_] | None = None) -> pa.Array:
    data = _bits(numbers) if numbers.dtype == bool else pa.py_buffer(np.ascontiguousarray(numbers))
    validity = None if nulls is None else _bits(~nulls)
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [validity, data])


def to_numpy(numbers: pa.Array) -> NDArray[Any]:
    """A view, except of booleans. What stands beneath a null is arbitrary."""
    if pa.types.is_boolean(numbers.type):
        bits = np.frombuffer(numbers.buffers()[1] or b"", np.uint8)[numbers.offset // 8 :]
        skipped = numbers.offset % 8
        return np.unpackbits(bits, count=skipped + len(numbers), bitorder="little")[skipped:].view(bool)
    dtype = dtype_of(numbers.type)
    if not len(numbers):
        return np.empty(0, dtype)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)


def dtype_of(type: pa.DataType) -> np.dtype[Any]:
    """Of an integer or floating-point type."""
    kind = "f" if pa.types.is_floating(type) else "u" if pa.types.is_unsigned_integer(type) else "i"
    return np.dtype(f"{kind}{type.byte_width}")


def text_scalar(text: str | None) -> pa.Scalar:
    if text is None:
        return pa.nulls(1, pa.string())[0]
    encoded = text.encode(errors="backslashreplace")
    offsets = np.array([0, len(encoded)], np.int32)
    return pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(encoded)])[0]


def _bits(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
