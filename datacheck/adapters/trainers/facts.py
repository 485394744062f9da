"""What a trainer's adapter may know of the data."""

from __future__ import annotations

import pyarrow as pa

from datacheck.columns.shape import Shape, shapes_of
from datacheck.lazy import cached_property
from datacheck.records import record
from datacheck.schema.declaration import Declaration
from datacheck.schema.names import exact_key
from datacheck.storage import Location
from datacheck.tokens.tokenizer import Tokenizer

TENSOR = {b"datacheck": b"tensor"}  # the metadata of a field that is an array in a live batch


@record
class Facts:
    schema: Declaration  # the data's own, perhaps empty; `schema.spec.model` holds its `model:` keys
    columns: pa.Schema | None = None  # of the first file or the frame; None for `lint` and `import`
    folder: Location | None = None  # of the DATA, where its side files are
    files: tuple[Location, ...] = ()  # those being validated
    tokenizer: Tokenizer | None = None  # the one that was given, or else the checkpoint's own

    @property
    def has_data(self) -> bool:
        return self.columns is not None or bool(self.files)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {} if self.columns is None else {shape.name: shape for shape in shapes_of(self.columns)}

    def has(self, column: str) -> bool:
        """Whether the data has this column, or the schema says that it will."""
        return column in self.shapes or exact_key(column) in self.schema.standalone_keys

    def depth(self, column: str) -> int | None:
        """How many levels of lists a column has, where that is known."""
        return self.shapes[column].depth if column in self.shapes else None

    def width(self, column: str) -> int | None:
        """The size of a column of fixed-size lists."""
        if self.columns is None or column not in self.shapes:
            return None
        return getattr(self.columns.field(self.shapes[column].field).type, "list_size", None)

    def is_tensor(self, column: str) -> bool:
        """Whether the model gets the column in the type that it has here."""
        if self.columns is None or column not in self.shapes:
            return False
        return bool(self.columns.field(self.shapes[column].field).metadata == TENSOR)

    def integer_columns(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if pa.types.is_integer(shape.type)]
