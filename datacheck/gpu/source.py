"""The kernels' source text, as NVRTC gets it."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files

OPTIONS = ("--std=c++17",)


@cache
def source_of(unit: str) -> str:
    """A .cu file with its headers pasted in, as CuPy's cache does not notice a changed header."""
    seen = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (files("datacheck") / "native" / name).read_text("utf-8").replace("#pragma once", "")
        return re.sub(r'^#include "(.+)"', lambda include: paste(include[1]), text, flags=re.MULTILINE)

    return paste(unit)
