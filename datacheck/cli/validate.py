"""`datacheck validate` and `datacheck demo`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

from click import Choice, Context, IntRange, argument, command, option, pass_context

from datacheck.cli import options
from datacheck.cli.process import printing


@command()
@options.data
@option("--schema", metavar="FILE", help="The declaration. [default: the Merlin schema beside the data]")
@options.model
@options.tokenizer
@options.dtype
@option("--table-version", type=int, metavar="N", help="A Delta version or an Iceberg snapshot.")
@option("--partitions", metavar="CONDITION", help="Only the partitions where it holds.")
@option("--require-success", is_flag=True, help="Exit with 3 if DATA is absent or lacks _SUCCESS.")
@option("--out", default="datacheck-out", metavar="DIR", help="For the report and the quarantined rows.")
@option("--clean", metavar="DIR", help="Write a copy without the bad rows.")
@option("--max-bad", metavar="100|0.1%", help="The bad rows to tolerate.")
@option("--budget-new-files", is_flag=True, help="With --resume, hold a share on the new files too.")
@option("--fail-fast", is_flag=True, help="Stop once the run must fail.")
@option("--device", type=Choice(["auto", "cpu", "gpu"]), default="auto", help="Where the checks run.")
@option("--threads", type=int, metavar="N", help="[default: all cores; twice that with --device gpu]")
@option(
    "--io-threads", type=IntRange(1), default=32, metavar="N", help="Requests in flight to an object store."
)
@option("--profile", is_flag=True, help="Add extremes, distinct ids and distributions.")
@option(
    "--baseline",
    multiple=True,
    metavar="OUT",
    help="An earlier run to compare with. Repeatable; implies --profile.",
)
@option("--resume", is_flag=True, help="Scan only the files that are new or changed.")
@option("--state", metavar="DIR", help="For --resume. [default: under --out]")
@option("--scheduler", metavar="ADDRESS", help="Spread the files over a Dask cluster.")
@option("--memory", type=int, metavar="MIB", help="The most to hold on the host. [default: the container's]")
@option("--gpu-memory", type=IntRange(1), metavar="MIB", help="The most to use on each GPU.")
@option("--no-screen", is_flag=True, help="Decode every page. Only the time differs.")
@option("--metrics", metavar="FILE", help="Write Prometheus text.")
@option("--markdown", metavar="FILE", help="Write a summary for a chat or a pull request.")
@options.as_json
def validate(
    data: tuple[str, ...],
    baseline: tuple[str, ...],
    scheduler: str | None,
    gpu_memory: int | None,
    no_screen: bool,
    metrics: str | None,
    markdown: str | None,
    as_json: bool,
    **as_in_the_call: Any,
) -> None:
    """Scan data, and set the bad rows aside.

    DATA are folders, files, globs or URLs.
    """
    from datacheck import validate as validate_data
    from datacheck.cli.console import progress_display, show
    from datacheck.report.alerts import Alerts

    with ExitStack() as stack:
        folders = as_in_the_call["out"], as_in_the_call["clean"]
        alerts = stack.enter_context(Alerts(metrics, markdown, outside=folders))
        executor = None
        if scheduler:
            from datacheck.integrations.dask import connect

            executor = stack.enter_context(connect(scheduler))
        report = validate_data(
            data,
            baseline=list(baseline) if baseline else None,
            executor=executor,
            gpu_memory=gpu_memory and gpu_memory << 20,
            screen=not no_screen,
            progress=stack.enter_context(progress_display()),
            **as_in_the_call,
        )
        alerts.write(report)
    with printing():
        if as_json:
            print(report.to_json(), end="")
        else:
            from datacheck.report.terminal import summary

            show(summary(report._contents))
    sys.exit(0 if report.ok else 1)


@command()
@argument("folder", metavar="[DIR]", default="datacheck-demo")
@pass_context
def demo(context: Context, folder: str) -> None:
    """Write a small faulty data set and validate it.

    DIR is datacheck-demo unless given.
    """
    import shlex

    from datacheck.cli.console import show
    from datacheck.cli.demo import write_demo
    from datacheck.report.report import Report
    from datacheck.report.terminal import beyond_the_summary

    data, schema, out = write_demo(folder)
    arguments = [data, "--schema", schema, "--out", out]
    with printing():
        print(f"$ datacheck validate {shlex.join(arguments)}\n")
    try:
        context.invoke(validate, data=(data,), baseline=(), schema=schema, out=out)
    except SystemExit as end:
        if end.code:
            raise
    with printing():
        print("\nThe summary keeps to one screen. The rest of the report:\n")
        show(beyond_the_summary(Report.load(out)._contents))
    sys.exit(0)
