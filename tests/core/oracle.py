"""What each rule means, in plain Python, one row at a time. It shares no code with the package."""

import math
import struct

from tests.core import token_oracle


def violations(rows, columns, float_formats=None):
    """{(row, column, rule): position}. `float_formats` has the struct code of each narrow float column."""
    found = {}
    for number, row in enumerate(rows):
        for name in columns:
            rounded = _rounding((float_formats or {}).get(name))
            for rule, position in _of_cell(name, columns, row, rounded):
                key = number, name, rule
                found[key] = min(found.get(key, position), position, key=lambda at: -1 if at is None else at)
    return found


def _rounding(code):
    return (
        (lambda number: struct.unpack(code, struct.pack(code, number))[0])
        if code
        else (lambda number: number)
    )


def _of_cell(name, columns, row, rounded):
    cell, keys = row[name], columns[name]
    if cell is None:
        if not keys.get("nullable"):
            yield "null_value", None
        return
    yield from _of_item(cell, keys, 0, None, rounded)
    yield from _between_columns(cell, keys, row, columns)
    yield from token_oracle.of_cell(name, row, columns)
    if not _has_bad_value(cell, keys, rounded):
        yield from _within_lists(cell, keys, None)
        other = keys.get("disjoint_from")
        if other and not _has_bad_value(row[other], columns.get(other), rounded):
            taken = [value for _, value in _judged(row[other], columns.get(other, {}))]
            yield from (("shared_element", at) for at, value in _judged(cell, keys) if value in taken)


def _has_bad_value(cell, keys, rounded):
    if isinstance(cell, list):
        return any(_has_bad_value(inner, keys, rounded) for inner in cell)
    return cell is not None and keys is not None and any(_of_value(cell, keys, rounded))


def _judged(cell, keys, position=None):
    """The values that are no null, NaN or padding, each with its position in the outermost list."""
    if isinstance(cell, list):
        for index, inner in enumerate(cell):
            yield from _judged(inner, keys, index if position is None else position)
    elif cell is not None and cell == cell and cell != keys.get("padding", {}).get("id"):
        yield position, cell


def _within_lists(cell, keys, position):
    if not isinstance(cell, list):
        return
    if any(isinstance(inner, list) for inner in cell):
        for index, inner in enumerate(cell):
            yield from _within_lists(inner, keys, index if position is None else position)
        return
    before = []
    for at, value in _judged(cell, keys, position):
        is_step = before and keys.get("sorted") and value != before[-1]
        if is_step and (value < before[-1]) == (keys["sorted"] == "ascending"):
            yield "unsorted", at
        if keys.get("unique_elements") and value in before:
            yield "repeated_element", at
        before.append(value)


def _of_item(item, keys, depth, position, rounded):
    if not isinstance(item, list):
        yield from ((rule, position) for rule in _of_value(item, keys, rounded))
        return
    levels = keys.get("length", [])
    limits = ([levels] if isinstance(levels, dict) else levels)[depth : depth + 1]
    if limits and len(item) < limits[0].get("min", 0):
        yield "too_short", position
    if limits and len(item) > limits[0].get("max", math.inf):
        yield "too_long", position
    if "padding" in keys:
        yield from _of_padding(item, keys["padding"])
    for index, inner in enumerate(item):
        at = index if position is None else position
        if inner is not None:
            yield from _of_item(inner, keys, depth + 1, at, rounded)
        elif not keys.get("nullable_elements"):
            yield "null_element", at


def _of_value(value, keys, rounded):
    vocabulary = keys.get("vocabulary")
    if isinstance(value, float) and vocabulary and not (math.isfinite(value) and value == int(value)):
        yield "not_integer"
    elif (
        isinstance(value, float) and not vocabulary and keys.get("finite", True) and not math.isfinite(value)
    ):
        yield "not_finite"
    elif value not in keys.get("allow", []):
        if vocabulary and not _is_member(value, vocabulary):
            yield "out_of_vocabulary"
        if ("min" in keys and value < rounded(keys["min"])) or (
            "max" in keys and value > rounded(keys["max"])
        ):
            yield "out_of_range"


def _is_member(value, vocabulary):
    if "values" in vocabulary:
        return value in vocabulary["values"]
    return 0 <= int(value) - vocabulary.get("first", 0) < vocabulary["size"]


def _of_padding(items, padding):
    if sum(item != padding["id"] for item in items) < padding.get("min_ids", 0):
        yield "too_short", None
    for index, item in enumerate(items):
        outside = {"right": items[index:], "left": items[:index]}.get(padding.get("side"), [])
        if item == padding["id"] and any(other not in (None, padding["id"]) for other in outside):
            yield "misplaced_padding", index


def _between_columns(cell, keys, row, columns):
    if (other := row.get(keys.get("same_length_as"))) is not None:
        if len(cell) != len(other):
            yield "length_mismatch", None
        else:
            pairs = enumerate(zip(cell, other, strict=True))
            yield from (
                ("length_mismatch", at)
                for at, (a, b) in pairs
                if isinstance(a, list) and isinstance(b, list) and len(a) != len(b)
            )
    if "lengths" in keys:
        numbers, other = cell if isinstance(cell, list) else [cell], row[keys["lengths"]["of"]]
        negative = [at for at, number in enumerate(numbers) if number is not None and number < 0]
        if negative:
            yield "negative_length", negative[0] if isinstance(cell, list) else None
        elif other is not None and None not in numbers and sum(numbers) != len(other):
            attended = token_oracle.attended_count(keys["lengths"]["of"], row, columns)
            if sum(numbers) != attended:
                yield "length_mismatch", None
    if "offsets" in keys and None not in cell and (other := row[keys["offsets"]["of"]]) is not None:
        yield from _of_offsets(cell, len(other), keys["offsets"])


def _of_offsets(offsets, length, keys):
    if not offsets:
        if length:
            yield "offsets_start", None
        return
    if offsets[0] != 0:
        yield "offsets_start", 0
    yield from (("offsets_order", at) for at in range(1, len(offsets)) if offsets[at] < offsets[at - 1])
    if offsets[-1] > length or (keys["include_last"] and offsets[-1] < length):
        yield "offsets_end", len(offsets) - 1
    if not keys.get("allow_empty", True):
        edges = offsets if keys["include_last"] else [*offsets, length]
        yield from (("empty_bag", at) for at in range(len(edges) - 1) if edges[at] == edges[at + 1])
