"""Thrift's compact protocol, in which Parquet writes its footers and page headers.

Fields go by their numbers, so those that we do not know are kept and written back as they were. This is
here as well as in native/thrift.h because it must also work without the extension.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

TRUE, FALSE, BYTE, INT16, INT32, INT64, DOUBLE, BINARY, LIST, SET, STRUCT = *range(1, 11), 12

_FIXED_BYTES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}


class Struct(dict[int, Any]):
    """Values by field number: bools, ints, bytes, `Struct`s and `Items`. `kinds` has each one's type."""

    def __init__(self) -> None:
        self.kinds: dict[int, int] = {}

    def put(self, number: int, kind: int, value: Any) -> None:
        self[number], self.kinds[number] = value, kind

    def without(self, *numbers: int) -> Struct:
        """A shallow copy, less these fields."""
        copy = Struct()
        copy.update((number, value) for number, value in self.items() if number not in numbers)
        copy.kinds = dict(self.kinds)
        return copy


class Items(list[Any]):
    def __init__(self, kind: int, items: Iterable[Any] = ()) -> None:
        super().__init__(items)
        self.kind = kind


def read_struct(data: bytes, at: int = 0) -> tuple[Struct, int]:
    """The struct, and where it ends. Raises IndexError if the data ends first, and else ValueError."""
    struct, number = Struct(), 0
    while tag := data[at]:
        at, kind, number = at + 1, tag & 15, number + (tag >> 4)
        if tag < 16:  # the number is written out, not as a step from the last
            number, at = _read_value(data, at, INT16)
        if kind in (TRUE, FALSE):
            struct[number] = kind == TRUE
        else:
            struct[number], at = _read_value(data, at, kind)
        struct.kinds[number] = kind
    return struct, at + 1


def _read_value(data: bytes, at: int, kind: int) -> tuple[Any, int]:
    if INT16 <= kind <= INT64:
        zigzag, at = _read_varint(data, at)
        return (zigzag >> 1) ^ -(zigzag & 1), at
    if kind == STRUCT:
        return read_struct(data, at)
    if kind in (LIST, SET):
        items, count, at = Items(data[at] & 15), data[at] >> 4, at + 1
        if count == 15:
            count, at = _read_varint(data, at)
        for _ in range(count):
            item, at = _read_value(data, at, items.kind)
            items.append(item)
        return items, at
    if kind == BINARY:
        size, at = _read_varint(data, at)
    elif not (size := _FIXED_BYTES.get(kind, 0)):
        raise ValueError(f"Parquet has no field of the Thrift type {kind}")
    if at + size > len(data):
        raise IndexError
    return data[at : at + size], at + size


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise ValueError("the number is too long")


def write_struct(struct: Struct) -> bytes:
    out = bytearray()
    _write_value(out, STRUCT, struct)
    return bytes(out)


def _write_value(out: bytearray, kind: int, value: Any) -> None:
    if INT16 <= kind <= INT64:
        _write_varint(out, (value << 1) ^ (value >> 63))
    elif kind == STRUCT:
        _write_fields(out, value)
    elif kind in (LIST, SET):
        out.append(min(len(value), 15) << 4 | value.kind)
        if len(value) >= 15:
            _write_varint(out, len(value))
        for item in value:
            _write_value(out, value.kind, item)
    else:
        if kind == BINARY:
            _write_varint(out, len(value))
        out += value


def _write_fields(out: bytearray, struct: Struct) -> None:
    last = 0
    for number, value in sorted(struct.items()):
        is_flag = isinstance(value, bool)
        kind = (TRUE if value else FALSE) if is_flag else struct.kinds[number]
        if 0 < number - last < 16:
            out.append((number - last) << 4 | kind)
        else:
            out.append(kind)
            _write_value(out, INT16, number)
        if not is_flag:
            _write_value(out, kind, value)
        last = number
    out.append(0)


def _write_varint(out: bytearray, value: int) -> None:
    while value >= 128:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
