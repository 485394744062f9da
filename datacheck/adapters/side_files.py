"""The formats of the files that NVTabular writes beside its parts for HugeCTR."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Collection
from typing import Any

METADATA, METADATA_JSON, FILE_LIST = SIDE_FILE_NAMES = "_metadata", "_metadata.json", "_file_list.txt"


def read_file_list(content: bytes) -> tuple[int, list[str]]:
    """The count that it states, and its paths."""
    lines = [line.strip() for line in content.decode("utf-8-sig").splitlines() if line.strip()]
    count, *paths = lines or [""]
    if not count.isdecimal():
        raise ValueError("its first line is not the number of files")
    return int(count), paths


def listed_part(entry: str, paths: Collection[str]) -> str | None:
    """The part that an entry means. Entries start from wherever their writer ran, so only the end counts."""
    steps = posixpath.normpath(entry).split("/")
    return next((path for start in range(len(steps)) if (path := "/".join(steps[start:])) in paths), None)


def read_metadata_json(content: bytes) -> dict[str, Any]:
    return dict(json.loads(content))
