"""The whole causal rule set from a model's configuration alone, beside hand-written Polars and NumPy.

The contenders take turns in this process, after one run each that loads their libraries.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import datacheck
from benchmarks.suites import Case
from benchmarks.tables import Row, at_least, seconds
from benchmarks.timing import RunFailed, Settings

VOCABULARY, WIDTH, PAD, START, END, IGNORE = 32_000, 2048, 0, 1, 2, -100
MODEL = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": VOCABULARY,
    "max_position_embeddings": WIDTH,
    "pad_token_id": PAD,
    "bos_token_id": START,
    "eos_token_id": END,
}
FILES, GROUP_ROWS, PLANTED = 4, 1000, 3
TARGET = 1.5


def cases(settings: Settings) -> Iterator[Case]:
    for codec in ("none", "snappy"):
        yield Case(f"causal-{codec.replace('none', 'uncompressed')}", [], partial(measure, codec))


def make_group(rows: int, *, dirty: bool) -> pa.Table:
    """In the types that `datasets` gives them: a masked prompt, a learned answer, and padding."""
    rng, places = np.random.default_rng(0), np.arange(WIDTH)
    lengths = rng.integers(WIDTH // 2, WIDTH + 1, (rows, 1))
    ids = np.minimum(rng.zipf(1.2, (rows, WIDTH)) + END, rng.integers(3, VOCABULARY, (rows, WIDTH)))
    ids[:, 0], mask = START, places < lengths
    ids[places == lengths - 1], ids[~mask] = END, PAD
    labels = np.where(mask & (places >= lengths // 3), ids, IGNORE)
    if dirty:
        ids[0, 1], labels[1], labels[2, 1] = VOCABULARY, IGNORE, START
    offsets = pa.array(np.arange(rows + 1, dtype=np.int32) * WIDTH)
    columns = {"input_ids": ids.astype(np.int32), "attention_mask": mask.astype(np.int8), "labels": labels}
    return pa.table({name: pa.ListArray.from_arrays(offsets, own.ravel()) for name, own in columns.items()})


def write_files(folder: Path, rows: int, codec: str) -> list[Path]:
    """Only the last row group has bad rows."""
    folder.mkdir(parents=True, exist_ok=True)
    size = min(GROUP_ROWS, rows // FILES)
    sound, groups = make_group(size, dirty=False), rows // FILES // size
    files = [folder / f"part_{number}.parquet" for number in range(FILES)]
    for file, last in (files[0], sound), (files[-1], make_group(size, dirty=True)):
        pq.write_table(pa.concat_tables([sound] * (groups - 1) + [last]), file, size, compression=codec)
    for file in files[1:-1]:
        file.write_bytes(files[0].read_bytes())
    return files


def with_datacheck(files: list[Path], threads: int) -> int:
    return datacheck.validate(files, model=MODEL, threads=threads, device="cpu").to_dict()["rows"]["bad"]


def with_polars(files: list[Path], threads: int) -> int:
    import polars as pl

    ids, mask, labels = pl.col("input_ids"), pl.col("attention_mask"), pl.col("labels")

    def bad_rows(frame: pl.DataFrame) -> int:
        is_uneven = (ids.list.len() != mask.list.len()) | (ids.list.len() != labels.list.len())
        is_bad = is_uneven | ~ids.list.len().is_between(1, WIDTH) | (mask.list.max() == 0)
        is_bad |= labels.list.max() == IGNORE
        whole = frame.select(is_bad).to_series()
        learned = labels != IGNORE
        is_wrong = ~ids.is_between(0, VOCABULARY - 1) | (learned & ((labels != ids) | (mask == 0)))
        is_wrong |= (mask != 0) & ((ids == PAD) | ((ids == START) & (ids.shift() == START)))
        flat = frame.select(pl.all().explode(empty_as_null=False)).select(is_wrong.arg_true()).to_series()
        rows = frame["input_ids"].list.len().cum_sum().search_sorted(flat, side="right")
        return pl.concat([rows, whole.arg_true()]).n_unique()

    def of_file(file: Path) -> int:
        scan = pl.scan_parquet(file)
        starts = range(0, scan.select(pl.len()).collect().item(), GROUP_ROWS)
        return sum(bad_rows(scan.slice(start, GROUP_ROWS).collect()) for start in starts)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(of_file, files))


def with_numpy(files: list[Path], threads: int, *, only_decodes: bool = False) -> int:
    def bad_rows(batch: pa.RecordBatch) -> int:
        offsets = batch["input_ids"].offsets.to_numpy()
        assert all(np.array_equal(column.offsets, offsets) for column in batch.columns)
        ids, mask, labels = (column.values.to_numpy() for column in batch.columns)
        learned, attended, is_start = labels != IGNORE, mask != 0, ids == START
        is_wrong = (ids.view(np.uint32) >= VOCABULARY) | (learned & ((labels != ids) | ~attended))
        is_wrong |= attended & (ids == PAD)
        is_wrong[1:] |= is_start[1:] & is_start[:-1]
        any_of, lengths = partial(np.logical_or.reduceat, indices=offsets[:-1]), np.diff(offsets)
        is_bad = ~any_of(learned) | ~any_of(attended) | (lengths < 1) | (lengths > WIDTH)
        is_bad[np.searchsorted(offsets, np.flatnonzero(is_wrong), "right") - 1] = True
        return int(is_bad.sum())

    def of_file(file: Path) -> int:
        batches = pq.ParquetFile(file).iter_batches(128, use_threads=False)
        return sum(0 if only_decodes else bad_rows(batch) for batch in batches)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(of_file, files))


CONTENDERS = {
    "datacheck": with_datacheck,
    "Polars": with_polars,
    "NumPy": with_numpy,
    "decode": partial(with_numpy, only_decodes=True),
}


def measure(codec: str, settings: Settings) -> dict[str, Row]:
    rows = settings.shrunk(80_000, least=16)
    files = write_files(settings.data / f"tokens-{codec}", rows, codec)
    tiny = write_files(settings.data / "tokens-rehearsal", 16, codec)
    wall, cpu = ({name: [] for name in CONTENDERS} for _ in range(2))
    for data in [tiny] + [files] * settings.repeat:
        for name, count_bad in CONTENDERS.items():
            started = time.perf_counter(), time.process_time()
            if (bad := count_bad(data, settings.threads)) != PLANTED and name != "decode":
                raise RunFailed(f"{name} counted {bad} bad rows, but {PLANTED} were planted")
            wall[name].append(time.perf_counter() - started[0])
            cpu[name].append(time.process_time() - started[1])
    best = {name: min(times[1:]) for name, times in wall.items()}
    fastest = min(("Polars", "NumPy"), key=best.get)
    tokens = sum(pq.read_metadata(file).num_rows for file in files) * WIDTH
    return {
        "Tokens: speed as a multiple of the fastest peer's, in process": {
            "Tokens, millions": f"{tokens / 1e6:,.0f}",
            "Fastest peer": fastest,
            "In process": at_least(best[fastest] / best["datacheck"], TARGET),
        },
        "Tokens: seconds in process": {name: seconds(took) for name, took in best.items()},
        "Tokens: CPU seconds": {name: seconds(min(times[1:])) for name, times in cpu.items()},
    }
