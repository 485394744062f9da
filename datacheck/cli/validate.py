"""`datacheck validate` and `datacheck demo`."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from datacheck.cli.process import printing

Data = Annotated[list[str], Argument(metavar="DATA...", help="Folders, files, globs or URLs.")]
Model = Annotated[
    str | None,
    Option(metavar="PATH", help="The trainer's own configuration, a checkpoint folder or hf://OWNER/NAME."),
]
Tokenizer = Annotated[
    str | None,
    Option(metavar="PATH", help="A tokenizer.json, a folder or hf://OWNER/NAME. [default: the checkpoint's]"),
]
Dtype = Annotated[str | None, Option(metavar="TYPE", help="Of the ids in a raw .bin file, such as uint16.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and only that, on standard output.")]


def validate(
    data: Data,
    schema: Annotated[
        str | None,
        Option(metavar="FILE", help="The declaration. [default: the Merlin schema beside the data]"),
    ] = None,
    model: Model = None,
    tokenizer: Tokenizer = None,
    dtype: Dtype = None,
    table_version: Annotated[
        int | None, Option(metavar="N", help="A Delta version or an Iceberg snapshot.")
    ] = None,
    partitions: Annotated[
        str | None, Option(metavar="CONDITION", help="Only the partitions where it holds.")
    ] = None,
    require_success: Annotated[
        bool, Option("--require-success", help="Exit with 3 if DATA is absent or lacks _SUCCESS.")
    ] = False,
    out: Annotated[
        str, Option(metavar="DIR", help="For the report and the quarantined rows.")
    ] = "datacheck-out",
    clean: Annotated[str | None, Option(metavar="DIR", help="Write a copy without the bad rows.")] = None,
    max_bad: Annotated[str | None, Option(metavar="100|0.1%", help="The bad rows to tolerate.")] = None,
    budget_new_files: Annotated[
        bool, Option("--budget-new-files", help="With --resume, hold a share on the new files too.")
    ] = False,
    fail_fast: Annotated[bool, Option("--fail-fast", help="Stop once the run must fail.")] = False,
    device: Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where the checks run.")] = "auto",
    threads: Annotated[int | None, Option(metavar="N", help="[default: all cores]")] = None,
    io_threads: Annotated[
        int, Option(metavar="N", min=1, help="Requests in flight to an object store.")
    ] = 32,
    profile: Annotated[
        bool, Option("--profile", help="Add extremes, distinct ids and distributions.")
    ] = False,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="OUT", help="An earlier run to compare with. Repeatable; implies --profile."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Scan only the files that are new or changed.")] = False,
    state: Annotated[str | None, Option(metavar="DIR", help="For --resume. [default: under --out]")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the files over a Dask cluster.")
    ] = None,
    memory: Annotated[
        int | None, Option(metavar="MIB", help="The most to hold on the host. [default: the container's]")
    ] = None,
    gpu_memory: Annotated[
        int | None, Option(metavar="MIB", min=1, help="The most to use on each GPU.")
    ] = None,
    no_screen: Annotated[
        bool, Option("--no-screen", help="Decode every page. Only the time differs.")
    ] = False,
    metrics: Annotated[str | None, Option(metavar="FILE", help="Write Prometheus text.")] = None,
    markdown: Annotated[
        str | None, Option(metavar="FILE", help="Write a summary for a chat or a pull request.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Scan data against its declaration, and set the bad rows aside."""
    from datacheck import validate as validate_data
    from datacheck.cli.console import progress_display, show
    from datacheck.report.alerts import Alerts

    with ExitStack() as stack:
        alerts = stack.enter_context(Alerts(metrics, markdown, outside=(out, clean)))
        executor = None
        if scheduler:
            from datacheck.integrations.dask import connect

            executor = stack.enter_context(connect(scheduler))
        report = validate_data(
            data,
            schema,
            model=model,
            tokenizer=tokenizer,
            dtype=dtype,
            table_version=table_version,
            partitions=partitions,
            require_success=require_success,
            out=out,
            clean=clean,
            max_bad=max_bad,
            budget_new_files=budget_new_files,
            device=device,
            fail_fast=fail_fast,
            threads=threads,
            io_threads=io_threads,
            profile=profile,
            baseline=baseline or None,
            resume=resume,
            state=state,
            executor=executor,
            memory=memory,
            gpu_memory=gpu_memory and gpu_memory << 20,
            screen=not no_screen,
            progress=stack.enter_context(progress_display()),
        )
        alerts.write(report)
    with printing():
        if as_json:
            print(report.to_json(), end="")
        else:
            from datacheck.report.terminal import summary

            show(summary(report._contents))
    raise Exit(0 if report.ok else 1)


def demo(
    folder: Annotated[str, Argument(metavar="[DIR]", help="Where to write it.")] = "datacheck-demo",
) -> None:
    """Write a small faulty data set and validate it."""
    import shlex

    from datacheck.cli.demo import write_demo

    data, schema, out = write_demo(folder)
    with printing():
        print(f"$ {shlex.join(['datacheck', 'validate', data, '--schema', schema, '--out', out])}\n")
    validate([data], schema=schema, out=out)
