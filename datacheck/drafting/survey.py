"""One pass over all rows, which keeps a few facts of each column and nothing of the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from datacheck.adapters import merlin
from datacheck.columns.shape import Shape, shapes_of
from datacheck.drafting.observed import Observed
from datacheck.drafting.relations import Relations
from datacheck.drafting.suggestions import FEWEST_ROWS, likely_key
from datacheck.drafting.within_rows import WithinRows
from datacheck.errors import UsageError
from datacheck.findings import Finding
from datacheck.inputs.discovery import Dataset
from datacheck.inputs.opening import open_part
from datacheck.inputs.parquet import ParquetPart
from datacheck.inputs.part import Part
from datacheck.inputs.side_files import Footprint, check_side_files
from datacheck.parquet.decoder import Unreadable
from datacheck.progress import Progress


@dataclass
class Survey:
    subject: str  # names the data in messages
    is_frame: bool = False
    has_merlin_schema: bool = False
    rows: int = 0
    files: int = 0  # those that have rows
    columns: dict[str, Observed] = field(default_factory=dict)
    relations: Relations = field(default_factory=Relations)
    within_rows: WithinRows = field(default_factory=WithinRows)
    key: list[str] = field(default_factory=list)  # the columns that tell the first rows apart
    stale: list[Finding] = field(default_factory=list)

    def read(self, part: Part, on_rows: Callable[[int], None] = lambda rows: None) -> None:
        """`on_rows` is told the part's rows so far."""
        shapes = [shape for shape in shapes_of(part.schema) if not pa.types.is_struct(shape.type)]
        leaves = {shape.name: shape for shape in shapes}
        stored = {name: shape for name, shape in leaves.items() if name not in part.unstored}
        for number, batch in enumerate(part.all_batches(leaves.values())):
            if not number:  # Only a batch shows that it has rows, as a table may have deleted them all.
                self._meet(part, leaves)
            for name, column in batch.columns.items():
                self.columns[name].add(column, self.rows)
            self.relations.add(batch.columns)
            self.within_rows.add(batch.columns, stored, self.columns)
            if self.rows < FEWEST_ROWS:
                self.key = likely_key(batch.columns, stored)
            self.rows += batch.size
            on_rows(batch.rows.stop)

    def _meet(self, part: Part, leaves: dict[str, Shape]) -> None:
        self.files += 1
        uses = Counter(shape.name for shape in shapes_of(part.schema))
        for name, shape in leaves.items():
            seen = self.columns.setdefault(name, Observed(name))
            seen.meet(shape, is_stored=name not in part.unstored, is_repeated=uses[name] > 1)


def survey_frames(parts: Iterable[Part]) -> Survey:
    survey = Survey("the frame", is_frame=True)
    for part in parts:
        survey.read(part)
    if not survey.rows:
        raise UsageError("The frame has no rows to draft from.")
    return survey


def survey_files(dataset: Dataset, progress: Callable[[Progress], None] | None) -> Survey:
    has_merlin_schema = any(merlin.find_schema(root.folder) for root in dataset.roots)
    survey, footprints = Survey(str(dataset.parent), has_merlin_schema=has_merlin_schema), {}
    done, size = 0, max(1, sum(found.size for found in dataset.parts))

    def tell(bytes_a_row: float, rows: int) -> None:
        if progress:
            progress(Progress(min(1, (done + rows * bytes_a_row) / size), survey.rows, 0))

    for found in dataset.parts:
        try:
            with open_part(found, is_text=lambda name: False) as part:
                if isinstance(part, ParquetPart):
                    part.has_idle_threads = True
                    footprints[found.name] = Footprint(tuple(part.group_rows), tuple(part.file.names))
                survey.read(part, partial(tell, found.size / (part.rows or 1)))
        except (Unreadable, FileNotFoundError) as error:
            raise UsageError(f"{found.location} cannot be read: {str(error).rstrip('.')}.") from None
        done += found.size
    if not survey.rows:
        given = ", ".join(str(root.given) for root in dataset.roots)
        raise UsageError(
            f"There are no {'rows' if dataset.parts else 'data files'} in {given} to draft from."
        )
    survey.stale = list(check_side_files(dataset, footprints))
    return survey
