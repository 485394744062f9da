"""Lists from pages put together by hand, with levels and page breaks that no writer would choose."""

import struct
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from datacheck import rules
from datacheck.screen.gpu import gpu_screen
from tests.gpu import files
from tests.gpu.batches import rule

NULL_ROW, EMPTY_ROW, NULL_ELEMENT, VALUE = range(4)


def field(number):
    """The next i32 field of a Thrift struct, below 2^13."""
    return bytes([0x15, 2 * number & 127 | 128, 2 * number >> 7])


def page(entries):
    """A v1 page of (repetition, definition) pairs, each in a run of its own."""
    body = b""
    for levels in zip(*entries, strict=True):
        body += struct.pack("<I", 2 * len(levels)) + bytes(byte for level in levels for byte in (2, level))
    body += bytes(4 * sum(definition == VALUE for _, definition in entries))
    data_header = field(len(entries)) + field(0) + field(3) + field(3)
    return field(0) + field(len(body)) * 2 + b"\x2c" + data_header + b"\0\0" + body


def verdict(backend, entries, breaks, longest=100):
    content = b"".join(page(entries[start:stop]) for start, stop in pairwise([0, *breaks, len(entries)]))
    chunk = SimpleNamespace(
        compression="UNCOMPRESSED",
        physical_type="INT32",
        dictionary_page_offset=None,
        data_page_offset=0,
        total_compressed_size=len(content),
        num_values=len(entries),
    )
    group = SimpleNamespace(num_rows=sum(not repeats for repeats, _ in entries), column=lambda leaf: chunk)
    footer = SimpleNamespace(created_by="", row_group=lambda index: group)
    sample = files.write(pa.table({"x": pa.array([[1]], pa.list_(pa.int32()))}))
    prepared, _ = files.prepare(
        gpu_screen(backend), sample, {"x": [rule(rules.Length, "x", 0, high=longest)]}
    )
    outcome = prepared.screen(files.InMemory(content), footer, 0, ())
    return (outcome.left | outcome.cleared)["x"]


@pytest.mark.parametrize("hollow", [NULL_ROW, EMPTY_ROW])
@pytest.mark.parametrize("place", [1, 31, 32, 33])
def test_a_null_or_empty_list_has_one_entry(backend, hollow, place):
    before, after = [(0, VALUE)] * (place - 1), [(0, VALUE), (1, NULL_ELEMENT)]
    for breaks in [], [place]:
        assert verdict(backend, [*before, (0, hollow), (0, VALUE), *after], breaks) == place + 2
        assert verdict(backend, [*before, (0, hollow), (1, VALUE), *after], breaks) == "malformed page"
        assert verdict(backend, [*before, (0, VALUE), (1, hollow), *after], breaks) == "malformed page"


def test_a_chunk_starts_with_a_row(backend):
    assert verdict(backend, [(1, VALUE), (0, VALUE)], []) == "malformed page"
    assert verdict(backend, [(1, VALUE), (0, VALUE)], [1]) == "malformed page"


@pytest.mark.parametrize("seed", range(4))
def test_a_row_is_measured_across_any_page_breaks(backend, seed):
    random = np.random.default_rng(seed)
    row = [(0, VALUE)] + [(1, int(random.choice([NULL_ELEMENT, VALUE]))) for _ in range(69)]
    entries = [(0, EMPTY_ROW), (0, VALUE), *row, (0, NULL_ROW)][: 72 + seed % 2]
    breaks = sorted(random.choice(np.arange(1, 72), [1, 3, 9, 71][seed], replace=False).tolist())
    assert verdict(backend, entries, breaks, longest=70) == 71
    assert verdict(backend, entries, breaks, longest=69) == "suspect length"
