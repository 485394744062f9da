"""The extension and NumPy lay out the same table, on which fingerprints and the kernels depend."""

import numpy as np
import pytest

from datacheck.schema.members import IntegerSet, OrderedHashes, _unscramble, scramble
from tests.support import need_module

need_module("datacheck._native")


@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("count", [1, 2, 5, 85, 2**14, 43_690])
def test_both_builders_agree(dtype, count):
    rng, limits = np.random.default_rng(count), np.iinfo(dtype)
    keys = rng.permutation(np.unique(rng.integers(limits.min, limits.max, count, dtype)))[::-1]
    inserted, ordered = OrderedHashes.of_keys(keys), OrderedHashes.of_hashes(np.sort(scramble(keys)))
    assert inserted.shift == ordered.shift
    assert np.array_equal(inserted.slots, ordered.slots)
    assert np.array_equal(np.sort(IntegerSet(keys).to_numpy()), np.sort(keys))


@pytest.mark.parametrize("hashes", [range(40_000), range(2**64 - 1000, 2**64 - 1), [5, 2**64 - 1]])
def test_keys_that_crowd_together_or_look_like_a_free_slot(hashes):
    keys = _unscramble(np.array(hashes, np.uint64))
    assert OrderedHashes.of_keys(keys) is None
    members = IntegerSet(keys[1:])
    assert members.holds_bits(keys[[0, 1, -1]]).tolist() == [False, True, True]


def test_repeated_keys():
    members = IntegerSet(np.array([-4, 7, -4, 9]))
    assert (members.size, members.repeated) == (3, [-4])
    assert members.fingerprint == IntegerSet(np.array([9, 7, -4])).fingerprint
