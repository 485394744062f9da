"""Arrow files: the stream format, which `datasets` writes, and the file format, also known as Feather."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from datacheck.inputs.formats.base import Format
from datacheck.inputs.stream import Stream
from datacheck.memory import Memory
from datacheck.parquet.decoder import Unreadable, decoding
from datacheck.records import record
from datacheck.storage import Source

_FILE_MAGIC = b"ARROW1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


@record
class ArrowIpc(Format):
    def read(self, source: Source, memory: Memory) -> Stream:
        file, is_file_format = source.for_pyarrow(), source.read(0, len(_FILE_MAGIC)) == _FILE_MAGIC
        end = _FILE_MAGIC if is_file_format else _END_OF_STREAM
        # pyarrow takes a stream that stops between two batches for a whole one.
        if source.read(max(source.size - len(end), 0), len(end)) != end:
            raise Unreadable("it does not end as an Arrow file does, so it is cut short or of another format")
        with decoding(source):
            file.seek(0)
            reader = pa.ipc.open_file(file) if is_file_format else pa.ipc.open_stream(file)
        stored = map(reader.get_batch, range(reader.num_record_batches)) if is_file_format else reader
        batches = _checked(source, stored, None if is_file_format else file)
        if (first := next(batches, None)) is None:
            return Stream(reader.schema, 0, iter(()))
        count = reader.num_record_batches if is_file_format else source.size / file.tell()
        return Stream(reader.schema, round(len(first) * count), chain([first], batches))


def _checked(
    source: Source, batches: Iterator[pa.RecordBatch], stream: pa.NativeFile | None
) -> Iterator[pa.RecordBatch]:
    rows = 0
    try:
        with decoding(source):
            for batch in filter(len, batches):
                batch.validate(full=True)  # pyarrow follows a file's offsets without looking
                yield batch
                rows += len(batch)
            if stream is not None and stream.tell() < source.size:
                raise ValueError(f"{source.size - stream.tell():,} bytes follow the end of its stream")
    except Unreadable as error:
        raise Unreadable(f"from row {rows:,} on: {error}") from None
