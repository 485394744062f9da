"""Seeded random batches, with rules that some of their items break."""

import numpy as np

from datacheck import rules
from datacheck.columns.column import Column
from datacheck.schema.members import IntegerSet

INTEGERS = "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"
FLOATS = "float16", "float32", "float64"


def rule(kind, column, depth, *args, **options):
    return kind(column, "check", "error", depth, *args, **options)


def edges(dtype):
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, limits.max // 2 + 1, limits.max - 1, limits.max], dtype)
    limits = np.finfo(dtype)
    positive = [0.0, 0.5, 2.5, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan]
    return np.array([*positive, *np.negative(positive)], dtype)


def numbers(random, dtype, count, odd_share):
    """Small numbers and a few at the type's edges, from any alignment."""
    skipped = random.integers(4)
    values = random.integers(0, 6, count + skipped).astype(dtype)[skipped:]
    odd = random.random(count) < odd_share
    values[odd] = random.choice(edges(values.dtype), odd.sum())
    return values


def nested(random, rows, depth, make_values, like=None):
    """A column with nulls here and there. With `like`, its lists mostly have the lengths of that column's."""
    offsets, valid, count = [], [], rows
    for level in range(depth + 1):
        valid.append(random.random(count) > 0.1 if random.random() < 0.4 else None)
        if level < depth:
            lengths = random.choice([0, 0, 1, 2, 3, 5, 20 // depth], count)
            if like:
                lengths = np.where(
                    random.random(count) < 0.9, np.resize(np.diff(like.offsets[level]), count), 1
                )
            if valid[-1] is not None:
                lengths *= valid[-1]
            offsets.append(np.append(0, lengths.cumsum()).astype(random.choice(["int32", "int64"])))
            count = int(lengths.sum())
    return Column(tuple(offsets), tuple(valid), make_values(count))


def value_rules(random, name, depth, dtype):
    pool = [value for value in edges(dtype).tolist() if value == value] + np.arange(6).astype(dtype).tolist()

    def some(count):
        return tuple(pool[at] for at in random.integers(len(pool), size=count))

    found = [
        rule(rules.Within, name, depth, *some(2)),
        rule(rules.Within, name, depth, *sorted(some(2)), some(2)),
    ]
    members = {0, 3, 5} | ({-1, 2**40} if dtype.kind == "f" else set(some(3)))
    members = IntegerSet(np.array(list(members), np.uint64 if dtype.kind == "u" else np.int64))
    if dtype.kind != "f":
        in_set = rule(rules.Within, name, depth, members.low, members.high, some(1), members)
        return [*found, in_set, rule(rules.Within, name, depth, 0, 5)]
    found += [rule(rules.Finite, name, depth), rule(rules.Whole, name, depth)]
    for ignores in "nan", "not_finite", "not_integer":
        found.append(rule(rules.Within, name, depth, 0.0, 5.0, some(1), ignores=ignores))
    return [*found, rule(rules.Within, name, depth, -1.0, 5.0, (), members, "not_integer")]


def values_batch(random, dtype, rows):
    dtype, depth = np.dtype(dtype), int(random.integers(4 if rows < 100 else 2))
    odd_share = random.choice([0.002, 0.3])
    ids = nested(random, rows, depth, lambda count: numbers(random, dtype, count, odd_share))
    twin = nested(random, rows, depth, np.zeros, like=ids)
    found = value_rules(random, "ids", depth, dtype)
    found += [rule(rules.NotNull, "ids", level) for level in range(depth + 1)]
    for level in range(depth):
        found += [rule(rules.Length, "ids", level, low=1), rule(rules.Length, "ids", level, high=3)]
        found.append(rule(rules.SameLength, "twin", level, "ids"))
    if depth:
        for padding in 0, -1:
            found.append(rule(rules.EnoughIds, "ids", depth - 1, padding, 2))
            found += [rule(rules.PaddingSide, "ids", depth, padding, side) for side in ("left", "right")]
    return found, {"ids": ids, "twin": twin}


def offsets_batch(random, dtype, rows):
    columns = {
        "ids": nested(random, rows, 1, np.zeros),
        "parts": nested(random, rows, 1, lambda count: numbers(random, dtype, count, 0.05)),
        "length": nested(random, rows, 0, lambda count: numbers(random, dtype, count, 0.05)),
    }
    found = [rule(rules.SumsToLength, name, 0, "ids") for name in ("parts", "length")]
    for include_last in True, False:
        found += [
            rule(kind, "parts", 0, "ids", include_last) for kind in (rules.OffsetsStart, rules.OffsetsEnd)
        ]
        found += [
            rule(kind, "parts", 1, "ids", include_last) for kind in (rules.OffsetsOrder, rules.EmptyBag)
        ]
    return found, columns


def on_device(gpu, columns):
    """Resident copies. The values start one item into their allocation, out of line with the vectors."""
    return {
        name: Column(
            tuple(map(gpu.resident, column.offsets)),
            tuple(None if valid is None else gpu.resident(valid) for valid in column.valid),
            gpu.resident(np.append(column.values[:1], column.values))[1:],
        )
        for name, column in columns.items()
    }


def plain(found):
    return [(marks.rule, marks.rows.tolist(), marks.items.tolist(), marks.count) for marks in found]
