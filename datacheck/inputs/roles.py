"""What each file under DATA is. Every path gets exactly one role.

Readers differ: pyarrow passes over hidden names and reads all others as Parquet, while Polars and DuckDB also
read hidden ones. So whatever any of them could take for data is either scanned or reported.
"""

from __future__ import annotations

import re
from contextlib import suppress
from enum import Enum, auto
from fnmatch import translate

from datacheck import limits
from datacheck.adapters.side_files import SIDE_FILE_NAMES
from datacheck.storage import Location, open_source
from datacheck.storage.partitions import is_partition

PRIVATE = ".datacheck"  # in an output folder
SUCCESS, TEMPORARY = "_SUCCESS", "_temporary"

_PARQUET_SUFFIXES = {"parquet", "parq", "pq"}
_MAGIC = b"PAR1", b"PARE"  # plain, and with an encrypted footer
_BARE_PART = re.compile(r"(part|\d)[^.]*")  # as Hive and Impala name their files
# Visible, and not among Categorify's files. Nearly all files are, and this spares them the other tests.
_USUAL_PART = re.compile(r"((?!categories/)[^._/][^/]*/)*[^._/][^/]*\.parquet")

_MARKERS = (
    SUCCESS,
    *SIDE_FILE_NAMES,
    "*_$folder$",
    "*.crc",
    "_committed_*",
    "_started_*",
    ".DS_Store",
    "Thumbs.db",
)
_MARKER = re.compile("|".join(map(translate, _MARKERS)))
_PRIVATE_FOLDERS = {PRIVATE, ".git"}
# These are still true of a clean copy, or are written anew for it.
_COPIED = {"_common_metadata", "_hugectr.keyset", "schema.pbtxt", "workflow.pkl"}
_CATEGORIFYS = re.compile(r"(^|/)categories/(unique|meta|cat_stats)\.[^/]+\.parquet(/[^/]+)?$")

_NOTE_SUFFIXES = {
    *("json", "yaml", "yml", "toml", "pbtxt", "pb", "keyset"),
    *("md", "rst", "txt", "html", "log", "py", "sh", "sql"),
}
_LARGEST_NOTE = limits.MIB
_NEXT_RECORD = rb"\}\r?\n\{"
_JSON_RECORDS = re.compile(rb"\A\s*\[\s*\{|" + _NEXT_RECORD)  # a list of objects, or one object a line
_FIRST_KEY = re.compile(rb'\{ ?"([^"]+)"')
_START_BYTES, _MOST_BYTES_A_READ = 1 << 16, 4 * limits.MIB


class Role(Enum):
    DATA = auto()  # scanned
    COMPANION = auto()  # a schema, a category file or a note, which a clean copy has too
    MARKER = auto()  # known not to be data, and not true of a copy as it stands
    SKIPPED = auto()  # it may be data, so it is reported and never copied
    UNFINISHED = auto()  # a part that a job has written but not committed


def role_of(folder: Location, path: str, size: int) -> Role:
    """For the file at this path below a DATA's folder."""
    if _USUAL_PART.fullmatch(path):
        return Role.DATA
    *folders, name = path.split("/")
    if _PRIVATE_FOLDERS.intersection(folders) or _MARKER.match(name):
        return Role.MARKER
    in_sight = not any(map(is_hidden, folders))
    if (in_sight and (name in _COPIED or _CATEGORIFYS.search(path))) or path.endswith(".merlin/schema.json"):
        return Role.COMPANION

    suffixes = name.lower().split(".")[1:]
    is_parquet = _is_named_as_parquet(name)
    start = b"" if is_parquet else _start_of(folder / path)
    if is_parquet or start is None or start.startswith(_MAGIC):
        if is_visible(path):
            return Role.DATA
        return Role.UNFINISHED if TEMPORARY in folders else Role.SKIPPED
    if not is_visible(path):
        return Role.MARKER
    is_named_as_a_note = suffixes[-1] in _NOTE_SUFFIXES if suffixes else name.isupper()  # such as README
    is_note = is_named_as_a_note and size <= _LARGEST_NOTE and not name.startswith("part")
    if is_note and suffixes[-1:] == ["json"]:
        is_note = not (_JSON_RECORDS.search(start) or (size > len(start) and holds_json_lines(folder / path)))
    return Role.COMPANION if is_note else Role.SKIPPED


def holds_parquet(file: Location) -> bool:
    return _is_named_as_parquet(file.name) or (_start_of(file) or b"").startswith(_MAGIC)


def holds_json_lines(file: Location) -> bool:
    """As far as its start shows. That takes in the whole first line, as a row of tokens can be long."""
    with suppress(FileNotFoundError), open_source(file) as source:
        at, step, text = 0, _START_BYTES, b""
        while at < min(source.size, limits.JSON_LINE_BYTES) and b"\n" not in text[:-1]:
            text = text[-2:] + source.read(at, min(step, source.size - at))
            at, step = at + step, min(4 * step, _MOST_BYTES_A_READ)
        return bool(re.search(_NEXT_RECORD, text))
    return False


def first_json_key(file: Location) -> bytes | None:
    """If it begins as a JSON line does."""
    found = _FIRST_KEY.match(_start_of(file) or b"")
    return found[1] if found else None


def _is_named_as_parquet(name: str) -> bool:
    return bool(_PARQUET_SUFFIXES.intersection(name.lower().split(".")[1:]) or _BARE_PART.fullmatch(name))


def is_visible(path: str) -> bool:
    *folders, name = path.split("/")
    return not name.startswith(("_", ".")) and not any(map(is_hidden, folders))


def is_hidden(folder_name: str) -> bool:
    """A partition such as `_c0=1` is not."""
    return folder_name.startswith(".") or (folder_name.startswith("_") and not is_partition(folder_name))


def _start_of(file: Location) -> bytes | None:
    """None for a broken link, which may stand for a whole folder of parts."""
    try:
        with open_source(file) as source:
            return source.read(0, min(source.size, _START_BYTES))
    except FileNotFoundError:
        return None
