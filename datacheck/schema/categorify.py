"""What the vocabulary files of NVTabular's Categorify say about the ids it produces."""

from __future__ import annotations

import json

import pyarrow as pa
import pyarrow.parquet as pq

from datacheck.errors import SchemaError
from datacheck.records import record
from datacheck.storage import Location, open_source

PADDING_ID, NULL_ID, FIRST_UNSEEN_ID = 0, 1, 2  # from NVTabular 23.06


@record
class Categories:
    """How Categorify encoded a column. A `mapping` has only the reserved ids."""

    file: Location | None  # its unique.*.parquet, if that is at hand
    first: int  # the id of that file's first row
    padding: tuple[int, ...]
    null: tuple[int, ...]
    unseen: range

    @classmethod
    def since_23_06(cls, file: Location | None, buckets: int, shift: int = 0) -> Categories:
        unseen = range(shift + FIRST_UNSEEN_ID, shift + FIRST_UNSEEN_ID + buckets)
        return cls(file, unseen.stop, (PADDING_ID,), (shift + NULL_ID,), unseen)

    @classmethod
    def until_23_05(cls, file: Location | None, start_index: int) -> Categories:
        """One id stands for null, unseen and rare values alike."""
        return cls(file, start_index, (PADDING_ID,), (start_index,), range(start_index, start_index + 1))


@record
class UniqueFile:
    rows: int
    start: int  # where its pandas index starts: the first kept id since 23.06, and 0 before
    unshifted_start: int | None  # the same by meta.*.parquet, which `single_table` does not shift

    def ids(self, file: Location, start_index: int = 0, num_buckets: int = 0) -> tuple[range, Categories]:
        if not self.start:
            return range(start_index + self.rows + num_buckets), Categories.until_23_05(file, start_index)
        unshifted = self.unshifted_start or self.start
        shift = self.start - unshifted
        categories = Categories.since_23_06(file, unshifted - FIRST_UNSEEN_ID, shift)
        return range(shift, self.start + self.rows), categories


def hashed_ids(start_index: int, buckets: int) -> range:
    """Up to 23.05, buckets with neither `freq_threshold` nor `max_size` hash every value.

    The category file then says nothing of the ids, and no id stands for null or unseen values.
    """
    return range(start_index + buckets)


def parts_of(location: Location) -> list[Location]:
    """A Parquet file, or the parts of a folder that stands for one, in order."""
    names = [name for name in location.files() if name.endswith(".parquet")] if location.is_folder() else []
    return [location / name for name in sorted(names, key=lambda name: (len(name), name))] or [location]


def value_columns(schema: pa.Schema) -> list[str]:
    """One, or one for each input of a combined encoding. The frequencies are named after them."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    return names[:-1] if names[-1] in ("_".join([*names[:-1], end]) for end in ("size", "count")) else names


def read_unique_file(location: Location) -> UniqueFile:
    """Reads footers only."""
    try:
        footers = []
        for part in parts_of(location):
            with open_source(part) as source:
                footers.append(pq.read_metadata(source.for_pyarrow()))
        pandas = json.loads((footers[0].metadata or {}).get(b"pandas", "{}"))
        start = next(
            (index["start"] for index in pandas.get("index_columns", []) if isinstance(index, dict)), 0
        )
        return UniqueFile(sum(footer.num_rows for footer in footers), start, _unshifted_start(location))
    except (OSError, pa.ArrowException, ValueError, KeyError) as error:
        raise SchemaError(f"{location} cannot be read as a vocabulary file of Categorify: {error}") from None


def _unshifted_start(unique: Location) -> int | None:
    meta = unique.parent / unique.name.replace("unique.", "meta.", 1)
    if meta == unique or not meta.is_file():
        return None
    with open_source(meta) as source:
        kinds = pq.ParquetFile(source.for_pyarrow()).read(["kind", "offset"]).to_pydict()
    return int(kinds["offset"][kinds["kind"].index("unique")])
