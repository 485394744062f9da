"""The report as a page."""

from __future__ import annotations

import html
from typing import Any

from datacheck.report.terminal import summary


def render_page(document: dict[str, Any]) -> str:
    return f"<!doctype html><meta charset=utf-8><pre>{html.escape(summary(document).plain)}</pre>"
