"""What a task leaves in XCom, and in its exception.

The summary has the same keys and stays small, whatever became of the run.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datacheck.report.report import Report

KEY = "summary"


def of_report(report: Report) -> dict[str, Any]:
    from datacheck.report.brief import worst_faults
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
        "worst": [asdict(fault) for fault in worst_faults(contents)[0]],
        "report": out and f"{out}/{JSON_FILE}",
        "page": out and f"{out}/{HTML_FILE}",
        "clean": contents.run.clean,
        "error": None,
    }


def of_error(error: BaseException) -> dict[str, Any]:
    from datacheck.report.brief import error_text

    unknown = "rows", "bad", "repaired", "files", "violations", "findings", "report", "page", "clean"
    known = {"status": "error", "complete": False, "worst": [], "error": error_text(error)}
    return dict.fromkeys(unknown) | known


def verdict_of(report: Report, report_url: str | None) -> str:
    """The text of a failed task, which is often all that an alert shows."""
    from datacheck.report.brief import inert, worst_faults
    from datacheck.report.report import HTML_FILE
    from datacheck.report.words import counted
    from datacheck.text import printable

    rows = report._contents.rows
    faults, left_out = worst_faults(report._contents)
    lines = [f"The data failed validation, with {rows.bad:,} bad of {rows.total:,} rows."]
    for fault in faults:
        facts = [
            fault.rule + " (warning)" * (fault.severity == "warning"),
            f"in {counted(fault.rows, 'row')}" if fault.rows else "",
            f"(and {fault.likewise:,} more with this cause)" * bool(fault.likewise),
        ]
        subject = fault.column or fault.file or "The data set"
        lines.append(f"- {subject}: {' '.join(filter(None, facts))}. {fault.hint}")
    if left_out:
        lines.append(f"- and {left_out:,} more in the report")
    if out := report._contents.run.out:
        lines.append(f"See {report_url or inert(printable(f'{out}/{HTML_FILE}'))}")
    return "\n".join(lines)
