"""What is compiled, and when."""

import numpy as np
import pytest

from datacheck import rules
from datacheck.columns.column import Column
from datacheck.gpu import open_backend, precompiled
from datacheck.gpu.batch import NUMBERS
from datacheck.gpu.builds import ALL_BUILDS, locating
from tests.gpu.batches import rule


def count_strangers(backend, *dtypes):
    columns = {dtype: Column((), (None,), np.arange(12).astype(dtype)) for dtype in dtypes}
    checked = [rule(rules.Within, dtype, 0, 0, 9) for dtype in dtypes]
    return [marks.count for marks in backend.locate(checked, columns)]


def test_every_type_in_one_batch_is_checked_once(backend):
    assert count_strangers(backend, *map(str, NUMBERS)) == [2] * len(NUMBERS)


def test_only_the_types_that_turn_up_are_compiled(emulated_gpu):
    modules = emulated_gpu.machine.modules
    modules.clear()
    backend = open_backend()
    assert count_strangers(backend, "i4", "i8", "f4") == [2, 2, 2]
    assert len(modules) == 1
    assert count_strangers(backend, "i8", "u2") == [2, 2]
    assert modules[1:] == [locating(NUMBERS.index(np.dtype("u2"))).source]


@pytest.mark.parametrize(("architecture", "fits"), [(90, True), (80, False)])
def test_precompiled_kernels_are_used_on_their_own_architecture(
    emulated_gpu, monkeypatch, tmp_path, architecture, fits
):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(precompiled, "_compile", lambda build, architecture: build.source.encode())
    for build in ALL_BUILDS:
        precompiled.precompile(build, architecture)
    modules = emulated_gpu.machine.modules
    modules.clear()
    assert count_strangers(open_backend(), *map(str, NUMBERS)) == [2] * len(NUMBERS)
    assert {module.endswith(".cubin") for module in modules} == {fits}
