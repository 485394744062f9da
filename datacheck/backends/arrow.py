"""From Arrow's many layouts to the one that backends read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from datacheck import compute as pc
from datacheck.arrays import to_numpy
from datacheck.backends.base import Array, Column


@dataclass(frozen=True)
class Shape:
    """Where a named column lies in a table's schema, and what it holds."""

    name: str
    field: int  # the index of its top-level field
    path: tuple[int, ...]  # the child taken at each struct on the way down
    depth: int  # the list levels above its values
    type: pa.DataType  # of its values


def shapes_of(schema: pa.Schema) -> Iterator[Shape]:
    """Every column that can be declared: the top-level fields, and struct fields at any depth as `a.b`."""

    def below(name: str, field: int, path: tuple[int, ...], depth: int, type: pa.DataType) -> Iterator[Shape]:
        while is_list(type := plain(type)):
            depth, type = depth + 1, type.field(0).type
        yield Shape(name, field, path, depth, type)
        if pa.types.is_struct(type):
            for index, child in enumerate(type):
                yield from below(f"{name}.{child.name}", field, (*path, index), depth, child.type)

    for index, field in enumerate(schema):
        yield from below(field.name, index, (), 0, field.type)


def plain(type: pa.DataType) -> pa.DataType:
    """The type beneath any dictionary, run-end or extension wrapping."""
    if isinstance(type, pa.BaseExtensionType):
        return plain(type.storage_type)
    if isinstance(type, pa.DictionaryType | pa.RunEndEncodedType):
        return plain(type.value_type)
    return type


def is_list(type: pa.DataType) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    return isinstance(type, lists | pa.MapType)  # a map is a list of keys and values


def is_text(type: pa.DataType) -> bool:
    return str(type).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def number_type(type: pa.DataType) -> np.dtype[np.generic] | None:
    """How a backend sees values of this type, or None if they are not numbers."""
    if pa.types.is_boolean(type):
        return np.dtype(np.uint8)
    if pa.types.is_integer(type) or pa.types.is_floating(type):
        dtype: np.dtype[np.generic] = np.dtype(type.to_pandas_dtype())
        return dtype
    return None


def flatten(array: pa.Array, path: Sequence[int] = ()) -> Column:
    """View a top-level array, or the struct field at `path` in it. Plain layouts are not copied."""
    offsets: list[Array] = []
    valid: list[Array | None] = []
    while True:
        array = unwrap(array)
        if path and pa.types.is_struct(array.type):
            array, path = pc.struct_field(array, [path[0]]), path[1:]
            continue
        valid.append(to_numpy(array.is_valid()) if array.null_count else None)
        if not is_list(array.type):
            return Column(tuple(offsets), tuple(valid), _values(array))
        bounds, array = split_lists(array)
        offsets.append(bounds)


def to_arrow(column: Column, shape: Shape) -> pa.Array:
    """The inverse of `flatten`, with every list a large list."""
    nulls = [None if valid is None else ~valid for valid in column.valid]
    array = column.values
    if isinstance(array, np.ndarray):
        array = pa.array(array, mask=nulls[-1]).cast(shape.type)
    for offsets, null in zip(column.offsets[::-1], nulls[:-1][::-1], strict=True):
        array = pa.LargeListArray.from_arrays(
            offsets.astype(np.int64), array, mask=None if null is None else pa.array(null)
        )
    return array


def unwrap(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return unwrap(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return unwrap(array.dictionary).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        return unwrap(pc.run_end_decode(array))
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        return array.cast(pa.large_string() if pa.types.is_string_view(array.type) else pa.large_binary())
    return array


def split_lists(lists: pa.Array) -> tuple[Array, pa.Array]:
    """Offsets from 0, and the elements that they split."""
    if isinstance(lists, pa.MapArray):
        lists = lists.view(pa.list_(lists.type.field(0)))
    if isinstance(lists, pa.ListArray | pa.LargeListArray) and len(lists) and not lists.null_count:
        bounds = to_numpy(lists.offsets)
        return (bounds - bounds[0] if bounds[0] else bounds), lists.flatten()
    # Arrow lets a null list cover elements; `flatten` leaves those out.
    bounds = np.zeros(len(lists) + 1, np.int64)
    np.cumsum(to_numpy(pc.list_value_length(lists)) * to_numpy(lists.is_valid()), out=bounds[1:])
    return bounds, lists.flatten()


def _values(array: pa.Array) -> Array:
    dtype = number_type(array.type)
    return array if dtype is None else to_numpy(array).view(dtype)
