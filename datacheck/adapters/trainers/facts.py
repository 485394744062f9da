"""What a trainer's adapter may know of the data."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from datacheck.schema.declaration import Declaration
from datacheck.storage import Location


@dataclass(frozen=True)
class Facts:
    schema: Declaration  # the data's own, perhaps empty; `schema.spec.model` holds its `model:` keys
    columns: pa.Schema | None = None  # of the first file or the frame; None for `lint` and `import`
    folder: Location | None = None  # of the DATA, where its side files are
    files: tuple[Location, ...] = ()  # those being validated
