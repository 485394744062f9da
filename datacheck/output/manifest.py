"""The list of the files that we wrote in an output folder, so that no one else's is ever deleted.

It is `manifest.json`, except in a finished clean copy. Polars reads every file of a folder that is not empty,
hidden ones too, so there the same JSON is compressed and spelled out in the names of empty files.
"""

from __future__ import annotations

import base64
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from datacheck import limits
from datacheck.errors import UsageError
from datacheck.storage import Location

_JSON, _SPELLED = "manifest.json", "manifest"
_LETTERS_A_NAME = 200  # file systems allow 255
_WRITES_AT_ONCE = 8


@dataclass
class Manifest:
    version: int = 1
    files: dict[str, str] = field(default_factory=dict)  # name: what it was made from, where that is known
    incoming: dict[str, str] | None = None  # the same for a publication under way
    staging: str = ""  # where that publication's files wait


def read_manifest(private: Location) -> Manifest:
    """`manifest.json` decides wherever it is there, as it is written first and removed last."""
    is_spelled = not (private / _JSON).is_file()
    file = private / (_SPELLED if is_spelled else _JSON)
    pieces = sorted(name for name in file.files() if name[0].isdigit()) if is_spelled else []
    if is_spelled and not pieces:
        return Manifest()
    with suppress(ValueError, TypeError, zlib.error):
        if is_spelled:
            packed = base64.urlsafe_b64decode("".join(name.partition("_")[2] for name in pieces) + "==")
            content = zlib.decompressobj().decompress(packed, limits.SIDE_FILE_BYTES)
        else:
            content = file.read(limits.SIDE_FILE_BYTES)
        if (manifest := Manifest(**json.loads(content))).version == Manifest.version:
            return manifest
    raise UsageError(f"{file} is damaged, or from a later datacheck. Use another folder.")


def write_manifest(private: Location, manifest: Manifest) -> None:
    (private / _JSON).write(json.dumps(asdict(manifest)).encode(), durable=True)


def spell_out_manifest(private: Location) -> None:
    """Leave no file in the folder that has any content."""
    if not (file := private / _JSON).is_file():
        return
    letters = (
        base64.urlsafe_b64encode(zlib.compress(file.read(limits.SIDE_FILE_BYTES), 9)).decode().rstrip("=")
    )
    folder = private / _SPELLED
    starts = enumerate(range(0, len(letters), _LETTERS_A_NAME))
    names = {f"{number:06}_{letters[start : start + _LETTERS_A_NAME]}" for number, start in starts}
    if names != folder.files().keys():
        folder.delete_folder()
        with ThreadPoolExecutor(1 if folder.is_local else _WRITES_AT_ONCE) as pool:
            list(pool.map(lambda name: (folder / name).write(b""), sorted(names)))
    folder.sync()
    private.sync()
    file.delete()
