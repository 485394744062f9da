"""One pass over all rows, which keeps a few facts of each column and nothing of the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from datacheck.columns.arrow import flatten
from datacheck.columns.shape import Shape, shapes_of
from datacheck.drafting.observed import Observed
from datacheck.drafting.relations import Relations
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import DataFile, Dataset
from datacheck.inputs.side_files import Footprint, check_side_files
from datacheck.parquet.decoder import ParquetDecoder, Unreadable
from datacheck.progress import Progress
from datacheck.storage import open_source
from datacheck.storage.partitions import typed


@dataclass
class Survey:
    dataset: Dataset
    rows: int = 0
    files: int = 0  # those that have rows
    columns: dict[str, Observed] = field(default_factory=dict)
    relations: Relations = field(default_factory=Relations)
    stale: list[Finding] = field(default_factory=list)

    def read(self, part: DataFile, file: ParquetDecoder) -> Iterator[int]:
        """Yields the file's rows so far."""
        constants = {key: typed(text, as_text=False) for key, text in part.partition if key not in file.names}
        schema = pa.schema([*file.schema, *((key, value.type) for key, value in constants.items())])
        shapes = self._meet(list(shapes_of(schema)), stored=len(file.schema))
        before = self.rows
        for group, rows in enumerate(file.group_rows):
            for batch in file.batches(group, range(len(file.schema)), threads=True) if rows else ():
                arrays = [*batch.columns, *(pa.repeat(value, len(batch)) for value in constants.values())]
                columns = {shape.name: flatten(arrays[shape.field], shape.path) for shape in shapes}
                for name, column in columns.items():
                    self.columns[name].add(column, self.rows)
                self.relations.add(columns)
                self.rows += len(batch)
                yield self.rows - before

    def _meet(self, shapes: list[Shape], stored: int) -> list[Shape]:
        """Note a file's columns, and return those that hold values."""
        self.files += 1
        uses = Counter(shape.name for shape in shapes)
        leaves = {shape.name: shape for shape in shapes if not pa.types.is_struct(shape.type)}
        for name, shape in leaves.items():
            seen = self.columns.setdefault(name, Observed(name))
            seen.meet(shape, is_stored=shape.field < stored, is_repeated=uses[name] > 1)
        return list(leaves.values())


def survey(dataset: Dataset, progress: Callable[[Progress], None] | None) -> Survey:
    found, footprints = Survey(dataset), {}
    done, size = 0, max(1, sum(part.size for part in dataset.parts))
    for part in dataset.parts:
        try:
            with open_source(part.location) as source:
                file = ParquetDecoder(source)
                footprints[part.name] = Footprint(tuple(file.group_rows), tuple(file.names))
                for rows in found.read(part, file) if file.rows else ():
                    if progress:
                        progress(Progress((done + part.size * rows / file.rows) / size, found.rows, 0))
        except (Unreadable, FileNotFoundError) as error:
            raise UsageError(f"{part.location} cannot be read: {str(error).rstrip('.')}.") from None
        done += part.size
    if not found.rows:
        given = ", ".join(str(root.given) for root in dataset.roots)
        raise UsageError(
            f"There are no {'rows' if dataset.parts else 'Parquet files'} in {given} to draft from."
        )
    found.stale = list(check_side_files(dataset, footprints))
    return found
