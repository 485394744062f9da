"""Writing the files that alerts are made from, whatever becomes of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from datacheck.errors import DatacheckError, UsageError
from datacheck.report.report import Report
from datacheck.storage import Location, Pathlike, locate

Place = Pathlike | Location | None
P = ParamSpec("P")


class Alerts:
    """Enter it around a run, and `write` the report. An error that passes through it is written instead."""

    def __init__(
        self, metrics: Place, markdown: Place, *, outside: Iterable[Place] = (), filesystem: Any = None
    ) -> None:
        """`outside` has the run's output folders, which take no file but their own."""
        asked = {"--metrics": metrics, "--markdown": markdown}
        self._files = {
            option: locate(given, filesystem).resolved()
            for option, given in asked.items()
            if given is not None
        }
        folders = [locate(given, filesystem).resolved() for given in outside if self._files and given]
        for option, file in self._files.items():
            if file.is_local and Path(file.path).exists() and not file.is_file():
                raise UsageError(f"{option} needs an ordinary file, which {file} is not.")
            if any(folder.holds(file) for folder in folders):
                raise UsageError(f"{option} {file} lies in an output folder. Choose a file outside it.")
        if len(set(map(str, self._files.values()))) < len(self._files):
            raise UsageError("--metrics and --markdown name the same file.")

    def __enter__(self) -> Alerts:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Without this, the files of an earlier run would go on saying that all is well."""
        if error is not None:
            try:
                self.write(error)
            except DatacheckError as failure:
                error.add_note(str(failure))

    def write(self, outcome: Report | BaseException) -> None:
        """Each file is written whole or not at all, and only once. One that fails does not stop the other."""
        failures = []
        for option, file in [*self._files.items()]:
            render = _metrics if option == "--metrics" else _markdown
            content = render(outcome)
            try:
                file.write(content)
            except DatacheckError as failure:
                failures.append(failure)
            del self._files[option]
        if failures:
            raise failures[0]


def writing_alerts(run: Callable[P, Report]) -> Callable[P, Report]:
    """For `validate`: it acts on the keyword arguments `metrics` and `markdown`."""

    @wraps(run)
    def run_and_write(*args: P.args, **kwargs: P.kwargs) -> Report:
        given: Callable[[str], Any] = kwargs.get
        folders, filesystem = (given("out"), given("clean")), given("filesystem")
        with Alerts(given("metrics"), given("markdown"), outside=folders, filesystem=filesystem) as alerts:
            report = run(*args, **kwargs)
            alerts.write(report)
        return report

    return run_and_write


def _metrics(outcome: Report | BaseException) -> bytes:
    from datacheck.report.metrics import render_metrics

    return render_metrics(outcome._contents if isinstance(outcome, Report) else None)


def _markdown(outcome: Report | BaseException) -> bytes:
    from datacheck.report.markdown import render_error, render_markdown

    text = render_markdown(outcome._contents) if isinstance(outcome, Report) else render_error(outcome)
    return text.encode()
