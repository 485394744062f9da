"""The folders that `datasets` writes with `save_to_disk`. JSON files say which Arrow files are its rows."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from datacheck import limits
from datacheck.errors import UsageError
from datacheck.storage import Location

_STATE, _SPLITS, _INFO = "state.json", "dataset_dict.json", "dataset_info.json"


def splits_in(folder: Location, paths: Collection[str]) -> list[str]:
    """The folders of a saved `DatasetDict`, if these are the files of one."""
    return _names(folder / _SPLITS, "splits") if _SPLITS in paths else []


def shards_in(folder: Location, paths: Collection[str]) -> dict[str, list[str]]:
    """For each saved `Dataset` among these files, by the start of its paths: those that hold its rows."""
    starts = (path.removesuffix(_STATE) for path in paths if path.rpartition("/")[2] == _STATE)
    return {
        start: [start + name for name in _names(folder / (start + _STATE), "_data_files")]
        for start in starts
        if start + _INFO in paths
    }


def is_bookkeeping(name: str) -> bool:
    """`map` leaves its results beside the rows that it read, and `load_from_disk` does not read them."""
    return name in (_STATE, _SPLITS, _INFO) or (name.startswith("cache-") and name.endswith(".arrow"))


def _names(file: Location, key: str) -> list[str]:
    try:
        document: Any = json.loads(file.read(limits.DECLARATION_BYTES))
        names = [entry["filename"] if isinstance(entry, dict) else entry for entry in document[key]]
        if document.get("_indices_data_files"):
            raise UsageError(f"{file} selects rows by indices, as datasets 1 did. Load it and save it again.")
        if any("/" in name or name.startswith(".") for name in names):
            raise ValueError("a name leads out of the folder")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{file} is not as `save_to_disk` writes it: {error!r:.200}") from None
    return names
