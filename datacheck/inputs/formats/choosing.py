"""Which format a file has, by its name and by what lies beside it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from datacheck.errors import UsageError
from datacheck.inputs.formats.arrays import Npy, RawIds
from datacheck.inputs.formats.arrow_ipc import ArrowIpc
from datacheck.inputs.formats.base import Format
from datacheck.inputs.formats.json_lines import CODECS, JsonLines
from datacheck.inputs.formats.megatron import Megatron
from datacheck.records import record
from datacheck.schema.declaration import Declaration
from datacheck.storage import Location

TOKEN_COLUMN = "input_ids"
KNOWN_FORMATS = "Parquet, Arrow, JSON lines, .npy, and .bin with an .idx or with --dtype"
_ID_TYPES = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")]


@record
class Formats:
    """What is needed to read DATA, and its files do not say."""

    column: str = TOKEN_COLUMN
    dtype: str | None = None
    table_version: int | None = None

    def __post_init__(self) -> None:
        if self.dtype is not None and self.dtype not in _ID_TYPES:
            raise UsageError(f"--dtype is one of {', '.join(_ID_TYPES)}, not {self.dtype!r}.")

    def named_by(self, schema: Declaration | None) -> Formats:
        """A column without a name is the only declared one, or else the one that a language model reads."""
        return replace(self, column=schema.names[0]) if schema and len(schema.names) == 1 else self

    def of(self, file: Location, has_sibling: Callable[[str], bool]) -> Format | None:
        """None if its name is that of none of these formats."""
        *_, before, last = ["", "", *file.name.lower().split(".")[1:]]
        codec = CODECS.get(last)
        if (before if codec else last) in ("jsonl", "ndjson", "json"):
            return JsonLines(codec)
        if last in ("arrow", "arrows", "feather", "ipc"):
            return ArrowIpc()
        if last == "npy":
            return Npy(self.column)
        if last == "bin" and has_sibling(index := f"{file.name[:-3]}idx"):
            return Megatron(self.column, file.parent / index)
        return RawIds(self.column, self.dtype) if last == "bin" and self.dtype else None


def needs_dtype(file: Location) -> UsageError:
    return UsageError(
        f"{file} has no Megatron index beside it, so the type of its ids is not known. "
        "Give it with --dtype, such as --dtype uint16."
    )
