"""What a task leaves in XCom. It has the same keys and stays small, whatever became of the run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from datacheck.credentials import without_secrets
from datacheck.errors import DatacheckError

if TYPE_CHECKING:
    from datacheck.report.report import Report

KEY = "summary"

_LONGEST_ERROR = 1_000


def of_report(report: Report) -> dict[str, Any]:
    from datacheck.report.report import HTML_FILE, JSON_FILE

    contents = report._contents
    rows, out = contents.rows, contents.run.out
    return {
        "status": report.status,
        "complete": contents.complete,
        "rows": rows.total,
        "bad": rows.bad,
        "repaired": rows.repaired,
        "files": len(contents.files),
        "violations": len(contents.violations),
        "findings": len(contents.findings),
        "report": out and f"{out}/{JSON_FILE}",
        "page": out and f"{out}/{HTML_FILE}",
        "clean": contents.run.clean,
        "error": None,
    }


def of_error(error: BaseException) -> dict[str, Any]:
    is_ours = isinstance(error, DatacheckError)
    message = str(error) if is_ours else without_secrets(f"{type(error).__name__}: {error}")
    unknown = "rows", "bad", "repaired", "files", "violations", "findings", "report", "page", "clean"
    return {"status": "error", "complete": False, **dict.fromkeys(unknown), "error": message[:_LONGEST_ERROR]}
