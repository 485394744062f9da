"""Validation as a task."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from airflow.sdk import Asset, BaseOperator, BaseOperatorLink

from datacheck.credentials import without_credentials
from datacheck.errors import UsageError
from datacheck.integrations.airflow import summary as summaries
from datacheck.integrations.airflow.exceptions import AirflowFailException, AirflowSkipException
from datacheck.integrations.airflow.paths import as_text
from datacheck.progress import log_lines

if TYPE_CHECKING:
    from datacheck.report.report import Report

PATHS = "data", "schema", "model", "tokenizer", "out", "clean", "state"
_PASSED_ON = "dtype", "device", "fail_fast", "threads", "profile", "memory", "gpu_memory", "screen"
ARGUMENTS = *PATHS, *_PASSED_ON, "max_bad", "resume", "scheduler", "filesystem", "conn_id", "report_url"

_SECONDS_BETWEEN_LINES = 30


class ReportLink(BaseOperatorLink):  # type: ignore[misc]
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        from airflow.sdk.execution_time.xcom import XCom

        page: str = (XCom.get_value(key=summaries.KEY, ti_key=ti_key) or {}).get("page") or ""
        return Path(page).as_uri() if page.startswith("/") else page


class DatacheckOperator(BaseOperator):  # type: ignore[misc]
    """Run `datacheck.validate`, whose arguments it takes, and return a summary of the report.

    Bad data and wrong settings end the task at once. Storage or cluster trouble leaves it to its retries.

    Args:
        conn_id: The connection that holds the credentials for the URLs.
        on_failure: What a failed verdict does: "fail" the task, "skip" it and so those downstream, or "warn".
        resume: On wherever there is an `out` or `state`, so that a retry scans only what is left.
        scheduler: The address of a Dask cluster. `executor` keeps the meaning that it has in Airflow.
        report_url: Where a browser finds report.html, if not at its path.
    """

    template_fields: Sequence[str] = (*PATHS, "max_bad", "conn_id", "scheduler", "report_url")
    operator_extra_links = (ReportLink(),)
    ui_color = "#d9f0e3"

    _cancel: threading.Event | None = None  # made only to run, as a DAG must survive being copied

    def __init__(
        self,
        *,
        data: Any,
        schema: Any = None,
        model: Any = None,
        tokenizer: Any = None,
        dtype: str | None = None,
        out: Any = None,
        clean: Any = None,
        max_bad: int | str | None = None,
        device: Literal["auto", "cpu", "gpu"] = "auto",
        fail_fast: bool = False,
        threads: int | None = None,
        profile: bool = False,
        resume: bool | None = None,
        state: Any = None,
        scheduler: str | None = None,
        filesystem: Any = None,
        memory: int | None = None,
        gpu_memory: int | None = None,
        screen: bool = True,
        conn_id: str | None = None,
        on_failure: Literal["fail", "skip", "warn"] = "fail",
        report_url: str | None = None,
        **kwargs: Any,
    ) -> None:
        if on_failure not in ("fail", "skip", "warn"):
            raise UsageError(f"`on_failure` is fail, skip or warn, not {on_failure!r}.")
        super().__init__(**kwargs)
        self.data, self.schema, self.model, self.tokenizer = data, schema, model, tokenizer
        self.out, self.clean, self.state = out, clean, state
        self.max_bad, self.fail_fast, self.profile, self.resume = max_bad, fail_fast, profile, resume
        self.device, self.threads, self.gpu_memory, self.screen = device, threads, gpu_memory, screen
        self.scheduler, self.filesystem, self.conn_id = scheduler, filesystem, conn_id
        self.memory, self.dtype = memory, dtype
        self.on_failure, self.report_url = on_failure, report_url
        # A mapped task is built only as it runs, too late for Airflow to learn of an asset.
        if clean is not None and not self.outlets and not getattr(self, "_BaseOperator__from_mapped", False):
            self.outlets: list[Any] = [self._clean_asset()]

    def _clean_asset(self) -> Asset:
        """Airflow must know an asset before a run, so a templated path gives its fixed folder."""
        path = as_text(self.clean)
        fixed, *templated = path.replace("{%", "{{").split("{{") if isinstance(path, str) else [""]
        folder = without_credentials(fixed.rpartition("/")[0] if templated else fixed).rstrip("/")
        if not folder or folder.endswith(":"):
            return Asset(name=f"{self.dag_id}.{self.task_id}.clean")
        return Asset(folder)

    def execute(self, context: Any) -> dict[str, Any]:
        self._cancel = threading.Event()
        try:
            report = self._validate(self._arguments(context))
        except BaseException as error:  # which `execution_timeout` raises
            context["ti"].xcom_push(key=summaries.KEY, value=summaries.of_error(error))
            if isinstance(error, UsageError):
                raise AirflowFailException(str(error)) from None
            raise

        self.log.info("%s", str(report))
        summary = summaries.of_report(report)
        if self.report_url and summary["page"]:
            summary["page"] = self.report_url
        context["ti"].xcom_push(key=summaries.KEY, value=summary)
        if report.ok:
            for outlet in self.outlets:
                if isinstance(outlet, Asset):
                    context["outlet_events"][outlet].extra = summary
            return summary

        verdict = f"The data failed validation, with {summary['bad']:,} bad of {summary['rows']:,} rows."
        verdict += f" See {summary['page']}" if summary["page"] else ""
        if self.on_failure == "warn":
            self.log.warning("%s", verdict)
            self.outlets = []  # the task succeeds, but nothing is fit to train on
            return summary
        if self.do_xcom_push:
            context["ti"].xcom_push(key="return_value", value=summary)
        raise (AirflowSkipException if self.on_failure == "skip" else AirflowFailException)(verdict)

    def on_kill(self) -> None:
        if self._cancel:
            self._cancel.set()

    def _arguments(self, context: Any) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ARGUMENTS}

    def _validate(self, given: dict[str, Any]) -> Report:
        from datacheck.api.validation import validate
        from datacheck.integrations.airflow.connections import Stores
        from datacheck.integrations.dask import connect

        # A mapped task's results arrive as a lazy sequence.
        is_several = isinstance(given["data"], Sequence) and not isinstance(given["data"], str)
        data = list(given["data"][:]) if is_several else [given["data"]]
        paths = [*data, *(given[name] for name in PATHS[1:])]
        if "" in paths:
            raise UsageError("A path is empty. Did its template render as intended?")
        stores = Stores(paths, given["conn_id"], given["filesystem"])
        can_resume = given["out"] is not None or given["state"] is not None
        with ExitStack() as stack:
            return validate(
                [stores.place(path, is_data=True) for path in data],
                **{name: stores.place(given[name]) for name in PATHS[1:]},
                **{name: given[name] for name in _PASSED_ON},
                max_bad=None if given["max_bad"] == "" else given["max_bad"],
                resume=can_resume if given["resume"] is None else given["resume"],
                executor=stack.enter_context(connect(given["scheduler"])) if given["scheduler"] else None,
                filesystem=stores.filesystem,
                progress=log_lines(lambda line: self.log.info("%s", line), _SECONDS_BETWEEN_LINES),
                cancel=self._cancel,
            )
