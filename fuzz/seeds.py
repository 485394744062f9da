"""Write well-formed inputs for a fuzzer to start from: python fuzz/seeds.py pages|snappy FOLDER"""

import io
import itertools
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

KINDS = [pa.int32(), pa.uint32(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()]
LINKS = {"same_length": 3, "sum": 1, "scalar": 1, "offsets": 65, "none": 0}


def snappy_seeds(rng):
    for size, spread, dtype in itertools.product((1, 9, 100, 600), (1, 3, 300, 2**31), ("u1", "u4", "u8")):
        yield pa.compress(rng.integers(0, spread, size).astype(dtype).tobytes(), "snappy", asbytes=True)


def page_seeds(rng):
    for link, codec, version, dictionary, nullable in itertools.product(
        LINKS, (0, 1, 2), ("1.0", "2.0"), (False, True), (False, True)
    ):
        lengths = rng.integers(0, rng.choice([3, 12, 90]), rng.choice([3, 30])).tolist()
        ids = [np.sort(rng.integers(0, 60, length))[::-1].tolist() for length in lengths]
        described = {
            "same_length": ids,
            "sum": [[length // 2, length - length // 2] for length in lengths],
            "offsets": [[0, length // 2, length] for length in lengths],
        }.get(link, lengths)
        if nullable:
            ids, described = [[None, *ids[0][1:]][: lengths[0]], None, *ids[2:]], [*described[:-1], None]
        kinds = rng.integers(6), rng.integers(4)
        nestings = [is_list | nullable * 6 for is_list in (True, link not in ("scalar", "none"))]
        fields = [_field(f"c{i}", KINDS[kinds[i]], nestings[i] & 1, nullable) for i in (0, 1)]
        file = io.BytesIO()
        pq.write_table(
            pa.table([ids, described], pa.schema(fields)),
            file,
            compression=("none", "snappy", "zstd")[codec],
            data_page_version=version,
            use_dictionary=dictionary,
            max_rows_per_page=rng.choice([7, 100]),
            write_page_checksum=rng.random() < 0.1,
            write_statistics=rng.random() < 0.2,
        )

        # The number of rows, then `Choices` for each chunk, then the chunks.
        preamble, chunks = struct.pack("<H", len(lengths)), b""
        for i in (0, 1):
            chunk = pq.read_metadata(file).row_group(0).column(i)
            start, size = chunk.dictionary_page_offset or chunk.data_page_offset, chunk.total_compressed_size
            rules = (0, 0, 0, LINKS[link]) if i else (rng.integers(32), 0, 2, 0)
            preamble += struct.pack("<8B2H", kinds[i], nestings[i], codec, 0, *rules, chunk.num_values, size)
            chunks += file.getvalue()[start : start + size]
        yield preamble + chunks
    yield file.getvalue()[-8 - pq.read_metadata(file).serialized_size : -8]


def _field(name, type, is_list, nullable):
    return pa.field(name, pa.list_(pa.field("element", type, nullable)) if is_list else type, nullable)


if __name__ == "__main__":
    target, folder = sys.argv[1:]
    seeds = {"pages": page_seeds, "snappy": snappy_seeds}[target](np.random.default_rng(0))
    for number, seed in enumerate(seeds):
        Path(folder, f"seed-{number}").write_bytes(seed)
