"""What every format offers, and what the formats of bare numbers share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.column import Array
from datacheck.inputs.stream import Stream
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable
from datacheck.records import record
from datacheck.storage import Source


@record
class Format(ABC):
    """Its fields are all that reading depends on besides the file. A saved result is keyed by them."""

    @abstractmethod
    def read(self, source: Source, memory: Memory) -> Stream:
        """This and the stream's batches raise `Unreadable`, with the place and the cause."""


def read_numbers(source: Source, offset: int, count: int, dtype: np.dtype[Any]) -> Array:
    """In this machine's byte order."""
    # Arrow's pool reuses its memory, where NumPy would have the kernel clear fresh pages for each piece.
    content = np.frombuffer(pa.allocate_buffer(count * dtype.itemsize), np.uint8)
    if source.read_into(offset, content.data) < len(content):
        raise Unreadable(f"it ends before byte {offset + len(content):,}, so it is cut short")
    return content.view(dtype).astype(dtype.newbyteorder("="), copy=False)
