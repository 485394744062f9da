"""Writing a column's name into a schema."""

from __future__ import annotations

import glob

WEIGHTS_SUFFIX = "__weights"  # of a feature's weights in a KeyedJaggedTensor


def exact_key(name: str) -> str:
    """The key under `columns` that means this column alone, even if its name looks like a pattern."""
    return "[<]<" if name == "<<" else glob.escape(name)  # `<<` is YAML's merge key


def quoted(name: str) -> str:
    """As a check's SQL spells it."""
    return '"' + name.replace('"', '""') + '"'
