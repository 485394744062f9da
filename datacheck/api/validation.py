"""The Python calls for files and frames."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from datacheck.api.schemas import Schema, declaration_of
from datacheck.errors import UsageError
from datacheck.inputs.discovery import discover
from datacheck.inputs.formats.choosing import Formats
from datacheck.inputs.frames import as_frame
from datacheck.inputs.objects import as_streams, peeked
from datacheck.inputs.roles import PRIVATE
from datacheck.memory import Memory
from datacheck.plan.declaring import contract_in_memory
from datacheck.progress import Progress
from datacheck.report.alerts import writing_alerts
from datacheck.report.report import Report
from datacheck.rules.backend import DeviceChoice
from datacheck.run.contracts import contracts_for_files
from datacheck.run.dataset import validate_files
from datacheck.run.options import Options
from datacheck.schema.values import Budget
from datacheck.storage import Pathlike, locate

if TYPE_CHECKING:
    from datacheck.report.drift.judging import Baseline
    from datacheck.run.baselines import Baselines

F = TypeVar("F")


@writing_alerts
def validate(
    data: Any,
    schema: Schema | Pathlike | Mapping[str, Any] | Any = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    dtype: str | None = None,
    table_version: int | None = None,
    partitions: str | None = None,
    require_success: bool = False,
    out: Pathlike | None = None,
    clean: Pathlike | None = None,
    max_bad: int | str | None = None,
    budget_new_files: bool = False,
    device: DeviceChoice = "auto",
    fail_fast: bool = False,
    threads: int | None = None,
    io_threads: int = 32,
    profile: bool = False,
    baseline: Baselines = None,
    resume: bool = False,
    state: Pathlike | None = None,
    metrics: Pathlike | None = None,
    markdown: Pathlike | None = None,
    executor: Executor | Any = None,
    filesystem: Any = None,
    memory: int | None = None,
    gpu_memory: int | None = None,
    screen: bool = True,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> Report:
    """Scan data against its declaration. Bad data is reported, not raised.

    Args:
        data: A folder, file, glob or URL, or a Delta or Iceberg table, or a list of them; or a pyarrow,
            Polars, pandas or cuDF frame, or another with Arrow's device interface; or a data set of
            pyarrow or `datasets`, or an Arrow stream.
        schema: The declaration. Without it, the Merlin schema beside the data.
        model: The trainer's own configuration or checkpoint, which the data must satisfy too.
        tokenizer: The tokenizer that should have made the ids. Without it, the checkpoint's own.
        dtype: The type of the ids in a raw `.bin` file, such as "uint16".
        table_version: A Delta version or an Iceberg snapshot. The current one unless given.
        partitions: Scan only the partitions where this condition holds, such as "day >= '2026-01-02'".
        require_success: Raise `RetryableError` if the data is absent or lacks `_SUCCESS`.
        out: A folder for the report and the quarantined rows. Without it nothing is written.
        clean: A folder for a copy without the bad rows. It needs `out`, where those rows go.
        max_bad: The bad rows to tolerate: a count, or a share such as "0.1%". It overrides the schema's.
        budget_new_files: With `resume`, hold that share also on the files that no passing run has seen.
        device: "cpu", "gpu" or "auto".
        fail_fast: Stop once the run must fail.
        threads: One for each core that the process may use, unless given. Files on a GPU get twice that.
        io_threads: The requests to keep in flight to an object store.
        profile: Also measure extremes, distinct ids and distributions.
        baseline: An earlier, profiled run to compare with, or several: reports or output folders.
        resume: Keep each file's result, and reuse those that still hold.
        state: Where to keep them; under `out` unless given.
        metrics: A file for Prometheus text. Like `markdown`, it is also written if the run ends in an error.
        markdown: A file for a summary that suits a chat message or a pull request.
        executor: Spread the files over this executor's workers, a Dask client's or a Spark session's.
        filesystem: A pyarrow or fsspec file system for `data`, and for any other argument that is a URL.
        memory: What the scan may hold on the host besides vocabularies, in MiB. Fewer threads run if needed.
        gpu_memory: The most bytes to use on each GPU.
        screen: False decodes every page. Only the time differs.
        progress: Called now and then with an object that has `share`, `rows` and `bad`.
        cancel: Set it, from another thread, to end the run with a `RetryableError`.

    Raises:
        UsageError: The run cannot start as asked. `SchemaError` is one of these.
        RetryableError: Storage, disk, device or cluster trouble.
    """
    started = time.perf_counter()
    out_folder, clean_folder, state_folder = (
        None if given is None else locate(given, filesystem) for given in (out, clean, state)
    )
    if clean_folder and not out_folder:
        raise UsageError("`clean` needs `out`, where the rows that are left out are kept.")
    if state_folder and not resume:
        raise UsageError("--state is used only with --resume.")
    if budget_new_files and not resume:
        raise UsageError("--budget-new-files needs --resume, whose state says which files are new.")
    if resume and not state_folder:
        if not out_folder:
            raise UsageError("`resume` needs `out` or `state`, where results are kept.")
        state_folder = out_folder / PRIVATE / "state"
    baselines: tuple[Baseline, ...] = ()
    if baseline is not None:
        from datacheck.run.baselines import load_baselines

        baselines = load_baselines(baseline, filesystem)
    limit = Memory.of_mib(memory)
    streams = as_streams(data)
    frame = None if streams is not None else as_frame(data)
    reads_files = streams is None and frame is None
    options = Options(
        out=out_folder,
        clean=clean_folder,
        state=state_folder,
        max_bad=_budget(max_bad),
        budget_new_files=budget_new_files,
        fail_fast=fail_fast,
        device=device,
        gpu_memory=gpu_memory,
        memory=limit,
        threads=limit.threads(threads, feed_a_gpu=reads_files and device == "gpu"),
        io_threads=io_threads,
        profile=profile or baseline is not None,
        baselines=baselines,
        screen=screen,
        executor=executor,
        progress=progress,
        cancel=cancel,
    )
    if reads_files:
        formats = Formats(dtype=dtype, table_version=table_version)
        find = partial(discover, data, filesystem, partitions=partitions, require_success=require_success)
        try:
            declaration = None if schema is None else declaration_of(schema, filesystem)
        except UsageError:
            if require_success:  # The schema may lie in the folder that is not ready.
                find(formats)
            raise
        dataset = find(formats.named_by(declaration))
        contracts, findings = contracts_for_files(
            dataset, declaration, model, filesystem, tokenizer=tokenizer, memory=limit
        )
        return validate_files(dataset, contracts, findings, options, started)

    if clean or resume or executor is not None:
        raise UsageError(
            "`clean`, `resume` and `executor` are for files. For a frame's good rows, use `split`."
        )
    if partitions is not None or table_version is not None or require_success:
        raise UsageError("`partitions`, `table_version` and `require_success` are for files and tables.")
    declaration = None if schema is None else declaration_of(schema, filesystem)
    if frame is not None:
        contract = contract_in_memory(declaration, model, frame.columns, filesystem, tokenizer=tokenizer)
        from datacheck.run.frames import validate_frame

        return validate_frame(frame, contract, options, started)
    if not streams:
        raise UsageError("No data was given.")
    columns, streams[0] = peeked(streams[0])
    contract = contract_in_memory(declaration, model, lambda: columns, filesystem, tokenizer=tokenizer)
    from datacheck.run.frames import validate_streams

    return validate_streams(streams, columns, contract, options, started)


def split(
    frame: F,
    schema: Schema | Pathlike | Mapping[str, Any] | Any,
    *,
    model: Any = None,
    tokenizer: Any = None,
    max_bad: int | str | None = None,
    device: DeviceChoice = "auto",
    threads: int | None = None,
) -> tuple[F, F, Report]:
    """Split a frame into its good rows and its bad ones, both in the frame's own type.

    The bad rows gain the columns of quarantine. A repaired row is in both, its original among the bad.
    Bad rows never raise. `ValidationFailed` is raised only if a declared column could not be checked at all.
    """
    started = time.perf_counter()
    if (view := as_frame(frame)) is None:
        raise UsageError(
            f"`split` takes a pyarrow, Polars, pandas or cuDF frame, not {type(frame).__name__}."
        )
    declaration = None if schema is None else declaration_of(schema)
    contract = contract_in_memory(declaration, model, view.columns, tokenizer=tokenizer)
    from datacheck.run.frames import split_frame

    return split_frame(
        view, contract, Options(max_bad=_budget(max_bad), device=device, threads=threads), started
    )


def _budget(max_bad: int | str | None) -> Budget | None:
    try:
        return None if max_bad is None else Budget.parse(max_bad)
    except ValueError as error:
        raise UsageError(f"--max-bad: {error}.") from None
