"""The forms that batches of token sequences take beyond one list a row."""

from __future__ import annotations

import numpy as np

from datacheck.columns.column import Array, Column
from datacheck.inputs.live.arrays import compute
from datacheck.inputs.live.features import ArrayFeature, Reading
from datacheck.records import record


@record
class Broadcast:
    """The feature `name` may have a single row, which then serves every row of `of`."""

    name: str
    of: str

    def apply(self, reading: Reading) -> None:
        own, rows = reading.features[self.name], reading.features[self.of].rows
        if isinstance(own, ArrayFeature) and own.rows == 1 and rows > 1:
            shape = rows, *own.values.shape[1:]
            repeated = compute(lambda xp, row: xp.broadcast_to(row, shape), own.values)
            reading.features[self.name] = ArrayFeature(repeated)


def offsets_by_row(offsets: Array, rows: int, width: int) -> Column:
    """From offsets into all rows as one stream, to a closed list of them for each row. On the host."""
    if rows == 1 or not width:
        bounds = np.zeros(rows + 1, np.int64)
        bounds[1:] = len(offsets)
        return Column((bounds,), (None, None), offsets)
    inner = offsets[(offsets > 0) & (offsets < rows * width) & (offsets % width != 0)].astype(np.int64)
    owners = np.concatenate([np.arange(rows), inner // width, np.arange(rows)])
    places = np.concatenate([np.zeros(rows, np.int64), inner % width, np.full(rows, width)])
    bounds = np.append(0, np.cumsum(np.bincount(owners, minlength=rows)))
    return Column((bounds,), (None, None), places[np.argsort(owners, kind="stable")].astype(offsets.dtype))
