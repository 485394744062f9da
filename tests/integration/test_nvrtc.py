"""NVRTC needs no driver, so the kernels are compiled for real devices everywhere."""

import re
from functools import cache

import pytest

from datacheck.gpu.source import OPTIONS, source_of
from tests.gpu.emulation.process import SOURCES, kernel_names
from tests.support import need_module

need_module("cupy")

UNITS = sorted(path.name for path in SOURCES.glob("*.cu"))
ADDED_BY_CUPY = "-ftz=true", "--device-as-default-execution-space"


@cache
def compiled(unit, architecture):
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(source_of(unit), unit, [], [])
    try:
        nvrtc.compileProgram(program, [*OPTIONS, *ADDED_BY_CUPY, f"-arch={architecture}"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
    return nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode(), nvrtc.getCUBIN(program)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("unit", UNITS)
def test_every_kernel_compiles_without_a_warning(unit, architecture):
    log, ptx, cubin = compiled(unit, architecture)
    assert not log
    assert cubin.startswith(b"\x7fELF")
    assert re.findall(r"\.entry (\w+)", ptx) == kernel_names(source_of(unit))


@pytest.mark.parametrize("unit", UNITS)
def test_no_instruction_takes_subnormals_for_zero(unit):
    assert ".ftz" not in compiled(unit, "sm_90")[1]


def test_the_range_check_loads_sixteen_bytes_at_a_time():
    assert "ld.global.nc.v4.u32" in compiled("locate.cu", "sm_90")[1]


def test_the_emulation_offers_nothing_that_cupy_lacks():
    import cupy

    from tests.gpu.emulation import arrays, cuda

    def lacking(real, emulated):
        for name, value in vars(emulated).items():
            if not hasattr(real, name):
                yield name
            elif isinstance(value, type(emulated)):
                yield from lacking(getattr(real, name), value)

    assert not list(lacking(cupy.cuda, cuda.Machine(None, [], devices=0).namespace()))
    assert not [name for name in arrays.FUNCTIONS.split() if not hasattr(cupy, name)]
    members = arrays.METHODS.split() + arrays.ATTRIBUTES.split()
    assert not [name for name in members if not hasattr(cupy.ndarray, name)]
