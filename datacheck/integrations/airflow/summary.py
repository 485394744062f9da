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

    document = report.to_dict()
    rows, out = document["rows"], document["run"].get("out")
    return {
        "status": report.status,
        "complete": document["complete"],
        "rows": rows["total"],
        "bad": rows["bad"],
        "repaired": rows["repaired"],
        "files": len(document["files"]),
        "violations": len(document["violations"]),
        "findings": len(document["findings"]),
        "report": out and f"{out}/{JSON_FILE}",
        "page": out and f"{out}/{HTML_FILE}",
        "clean": document["run"].get("clean"),
        "error": None,
    }


def of_error(error: BaseException) -> dict[str, Any]:
    is_ours = isinstance(error, DatacheckError)
    message = str(error) if is_ours else without_secrets(f"{type(error).__name__}: {error}")
    unknown = "rows", "bad", "repaired", "files", "violations", "findings", "report", "page", "clean"
    return {"status": "error", "complete": False, **dict.fromkeys(unknown), "error": message[:_LONGEST_ERROR]}
