"""The shapes in a safetensors checkpoint. Only its header is read."""

from __future__ import annotations

import json

from datacheck import limits
from datacheck.errors import SchemaError, UsageError
from datacheck.records import record
from datacheck.storage import Location, open_source

_LENGTH_BYTES = 8
_DTYPES = {"F16": "float16", "F32": "float32", "F64": "float64"}


@record
class Header:
    matrices: dict[str, tuple[int, str | None]]  # the rows and type of each tensor of two dimensions


def read_header(file: Location) -> Header:
    try:
        with open_source(file) as source:
            length = int.from_bytes(source.read(0, _LENGTH_BYTES), "little")
            if length > min(source.size - _LENGTH_BYTES, limits.DECLARATION_BYTES):
                raise ValueError(f"its header claims {length:,} bytes")
            tensors = json.loads(source.read(_LENGTH_BYTES, length))
        tensors.pop("__metadata__", None)
        return Header(
            {
                name: (tensor["shape"][0], _DTYPES.get(tensor["dtype"]))
                for name, tensor in tensors.items()
                if len(tensor["shape"]) == 2 and tensor["shape"][0]
            }
        )
    except FileNotFoundError:
        raise UsageError(f"{file} does not exist.") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise SchemaError(f"{file} is not a safetensors file: {error!s:.200}.") from None
