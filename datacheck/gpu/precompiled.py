"""Kernels compiled ahead of a run. CuPy fills its own cache only on a GPU, which an image's build lacks."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any

from datacheck.errors import UsageError, missing_extra
from datacheck.gpu.builds import Build
from datacheck.gpu.source import OPTIONS

ADDED_BY_CUPY = "-ftz=true", "--device-as-default-execution-space"


def cache_folder() -> Path:
    """Inside CuPy's cache, so that one variable moves both."""
    default = os.path.expanduser("~/.cupy/kernel_cache")  # noqa: PTH111 - pathlib raises if there is no home
    return Path(os.environ.get("CUPY_CACHE_DIR") or default, "datacheck")


def _folder_of(build: Build) -> Path:
    digest = hashlib.sha256(repr((build.source, OPTIONS)).encode()).hexdigest()
    return cache_folder() / digest[:32]


def find_precompiled(build: Build, properties: dict[str, Any]) -> Path | None:
    """For the device of which CUDA gives these properties."""
    if not os.access(folder := _folder_of(build), os.R_OK):
        return None
    path = folder / f"sm_{properties['major']}{properties['minor']}.cubin"
    return path if os.access(path, os.R_OK) else None


def precompile(build: Build, architecture: int) -> None:
    """`architecture` is a compute capability without its point, such as 90."""
    path = _folder_of(build) / f"sm_{architecture}.cubin"
    try:
        if not path.exists():
            machine_code = _compile(build, architecture)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")  # A run must never find half a file.
            partial.write_bytes(machine_code)
            partial.replace(path)
    except OSError as error:
        raise UsageError(f"The kernels cannot be saved in {cache_folder()}: {error.strerror}.") from error


def _compile(build: Build, architecture: int) -> bytes:
    try:
        from cupy.cuda import nvrtc
    except ImportError as error:
        raise missing_extra("Compiling the kernels", "cu13") from error
    try:
        program = nvrtc.createProgram(build.source, build.unit, [], [])
    except Exception as error:  # CuPy has many ways to say that NVRTC is missing.
        raise UsageError(f"The kernels could not be built. {error}") from error
    try:
        nvrtc.compileProgram(program, [*OPTIONS, *ADDED_BY_CUPY, f"-arch=sm_{architecture}"])
        return bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program).strip()
        raise UsageError(f"The kernels could not be built for sm_{architecture}. {log}") from error
    finally:
        nvrtc.destroyProgram(program)
