"""dataframely on a lazy frame, collected by the streaming engine."""

import dataframely as dy
import polars as pl

from benchmarks import limits
from benchmarks.contenders import Job, with_polars
from benchmarks.contenders.with_polars import length


def ids(size: int) -> dy.Column:
    return dy.Int64(min=0, max_exclusive=size)


def criteo(job: Job) -> type[dy.Schema]:
    columns = {name: ids(size) for name, size in limits.CRITEO_TABLES.items()}
    columns |= {name: dy.Float32() for name in limits.CRITEO_FLOATS}
    return type("Criteo", (dy.Schema,), columns | {"label": dy.Int32(min=0, max=1)})


def sessions(job: Job) -> type[dy.Schema]:
    class Sessions(dy.Schema):
        items = dy.List(ids(limits.ITEMS), min_length=1, max_length=limits.LONGEST)
        categories = dy.List(ids(limits.CATEGORIES))
        dwell = dy.List(dy.Float32())

        @dy.rule()
        def parallel(cls) -> pl.Expr:
            return (length("categories") == length("items")) & (length("dwell") == length("items"))

    return Sessions


def bags(job: Job) -> type[dy.Schema]:
    class Bags(dy.Schema):
        ids = dy.List(ids(limits.BAG_IDS), check=lambda _: with_polars.padding_is_on_the_right())
        offsets = dy.List(dy.Int64())
        length = dy.Int64()

        @dy.rule()
        def consistent(cls) -> pl.Expr:
            return with_polars.offsets_fit() & (pl.col("length") == length("ids"))

    return Bags


def hashed(job: Job) -> type[dy.Schema]:
    keys = pl.read_parquet(job.keys)["key"].implode()
    columns = {name: dy.Int64(check=lambda key: key.is_in(keys)) for name in limits.KEY_COLUMNS}
    return type("Hashed", (dy.Schema,), columns)


def run(job: Job) -> int:
    schema = {"criteo": criteo, "sessions": sessions, "bags": bags, "hashed": hashed}[job.kind](job)
    _, failure = schema.filter(with_polars.scan(job))
    with pl.Config(engine_affinity="streaming"):
        if job.out:
            failure.write_parquet(job.quarantine_file())
        return len(failure)
