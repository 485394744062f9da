"""The result of a run."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from datacheck import limits
from datacheck.errors import DatacheckError, UsageError
from datacheck.findings import Finding
from datacheck.lazy import cached_property
from datacheck.report.contents import FORMAT, Contents, Status, Violation
from datacheck.report.plain_data import from_plain_data, to_plain_data
from datacheck.report.profile import ColumnProfile
from datacheck.storage import Location, Pathlike, locate

if TYPE_CHECKING:
    import polars as pl

JSON_FILE, HTML_FILE = "report.json", "report.html"


class Report:
    """What `report.json` holds, with a way to the quarantined rows."""

    def __init__(self, document: dict[str, Any] | Contents, out: Location | None = None) -> None:
        """Either form is made from the other when it is first needed."""
        if isinstance(document, Contents):
            self._contents = document
        else:
            self._document = document
        self._out = out

    @cached_property
    def _contents(self) -> Contents:
        return from_plain_data(Contents, self._document)

    @cached_property
    def _document(self) -> dict[str, Any]:
        return dict(to_plain_data(self._contents))

    @classmethod
    def load(cls, out: Pathlike | Location, *, filesystem: Any = None) -> Report:
        """The report of a finished run, from its output folder or its `report.json`."""
        given = locate(out, filesystem)
        file = given if given.is_file() else given / JSON_FILE
        if not file.is_file():
            raise UsageError(f"{given} holds no {JSON_FILE}, so no run has ended there.")
        try:
            document = json.loads(file.read(limits.SIDE_FILE_BYTES))
            version = int(document["version"])
            if version > FORMAT:
                raise UsageError(f"{file} is in format {version}, which needs a later datacheck.")
            report = cls(document, file.parent)
            report._contents = from_plain_data(Contents, document)
        except (ValueError, LookupError, TypeError) as error:
            raise UsageError(f"{file} is not a report of datacheck: {error!r}") from None
        return report

    @property
    def status(self) -> Status:
        return self._contents.status

    @property
    def violations(self) -> list[Violation]:
        """For each column and rule that is broken. Errors come first, and among them the most rows."""
        return list(self._contents.violations)

    @property
    def findings(self) -> list[Finding]:
        """The faults of files, of the data set and of the declaration."""
        return list(self._contents.findings)

    @property
    def profile(self) -> dict[str, ColumnProfile] | None:
        """By column. None unless the run had `profile=True`."""
        return self._contents.profile

    @property
    def ok(self) -> bool:
        """Whether the run passed, or had only bad rows that it could tolerate."""
        return self.status != "failed"

    def raise_if_failed(self) -> None:
        if not self.ok:
            raise ValidationFailed(self)

    def to_dict(self) -> dict[str, Any]:
        return dict(to_plain_data(self._document))

    def to_json(self) -> str:
        return json.dumps(self._document, indent=1, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """One self-contained page."""
        from datacheck.report.page import render_page

        return render_page(self._contents)

    def to_markdown(self) -> str:
        """A short summary for a chat message or a pull request."""
        from datacheck.report.markdown import render_markdown

        return render_markdown(self._contents)

    def _repr_html_(self) -> str:
        from datacheck.report.page import render_cell

        return render_cell(self._contents)

    def quarantine(self) -> pl.LazyFrame:
        """The quarantined rows of all files, in the order of file and row."""
        from datacheck.report.rows import scan_quarantine

        return scan_quarantine(list(self._quarantine_files().values()), self._own_folder)

    def _own_folder(self) -> Location:
        """The output folder, as long as it holds this run and not a later one."""
        if self._out is None:
            raise UsageError("This run had no `out`, so it kept counts and examples but no rows.")
        if Report.load(self._out)._document != json.loads(json.dumps(self._document)):
            raise UsageError(
                f"{self._out} now holds another run, so this report's quarantined rows are gone. "
                "Give each run an `out` of its own to keep them."
            )
        return self._out

    def _quarantine_files(self) -> dict[str, Location]:
        """By the path of their input, in its order. The rows of a frame have the path ""."""
        from datacheck.output.quarantine import FOLDER, file_name

        folder, files = self._own_folder() / FOLDER, self._contents.files
        stored = folder.files()
        names = {file.path: name for file in files if (name := file_name(file.path)) in stored or file.bad}
        if not files and self._contents.rows.bad:
            names = {"": file_name("frame")}
        if lost := [name for name in names.values() if name not in stored]:
            raise UsageError(f"{folder / lost[0]} is missing. It was moved or deleted after the run.")
        return {path: folder / name for path, name in names.items()}

    def __str__(self) -> str:
        from datacheck.report.terminal import summary

        return summary(self._contents).plain

    def __repr__(self) -> str:
        rows = self._contents.rows
        return f"<Report {self.status}: {rows.bad:,} bad of {rows.total:,} rows>"


class ValidationFailed(DatacheckError):
    """The data or its declaration is at fault; `report` says how."""

    exit_status = 1

    def __init__(self, report: Report | str) -> None:
        """PyTorch hands on the error of a loader's worker as text alone, which leaves it no `report`."""
        super().__init__(report)
        if not isinstance(report, str):
            self.report = report

    def __str__(self) -> str:
        return str(self.args[0])
