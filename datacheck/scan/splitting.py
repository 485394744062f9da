"""`split`: a caller's frame, parted into its good rows and its bad ones."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.dataset.frames import Frame
from datacheck.dataset.parquet import take_rows
from datacheck.errors import ValidationFailed
from datacheck.findings import NOT_SCANNED
from datacheck.output.quarantine import FILE, REPAIRED, ROW, VIOLATION, VIOLATIONS
from datacheck.report.report import Report
from datacheck.scan.cleaning import spliced, without
from datacheck.scan.contract import Contract
from datacheck.scan.frames import FrameScan
from datacheck.scan.options import Options
from datacheck.scan.threads import Threads


def split_frame(
    frame: Frame, contract: Contract, options: Options, started: float
) -> tuple[Any, Any, Report]:
    table = frame.to_arrow(contract.declarations, all_columns=False)
    scan = FrameScan(table, contract, options, splitting=True)
    added = {FILE: pa.string(), ROW: pa.int64(), VIOLATIONS: pa.list_(VIOLATION)}
    reasons_schema = pa.schema(added | ({REPAIRED: pa.bool_()} if scan.repairer else {}))
    good, reasons, keep = [], [], np.ones(len(table), bool)
    with Threads(options.threads) as threads:
        for piece in scan.pieces(threads):
            batch = piece.batch
            if piece.rejected is not None:
                reasons.append(piece.rejected.select(reasons_schema.names))
                rows = piece.rejected[ROW].to_numpy() - piece.first_row
                repaired = (
                    np.asarray(piece.rejected[REPAIRED]) if scan.repairer else np.zeros(len(rows), bool)
                )
                if scan.repairer and repaired.any():
                    batch = spliced(
                        batch, rows[repaired], scan.repairer.mend(take_rows(batch, rows[repaired])).columns
                    )
                batch = without(batch, rows[~repaired])
                keep[piece.first_row + rows[~repaired]] = False
            good.append(batch)
        report = scan.report(threads, started)
    if any(finding.code in NOT_SCANNED for finding in scan.verdict.findings):
        raise ValidationFailed(report)  # no row can be called good

    changed = scan.repairer.fields if scan.repairer and scan.verdict.result.repaired else ()
    kept = frame.kept(keep, pa.Table.from_batches(good, table.schema), changed)
    return kept, frame.rejected(pa.Table.from_batches(reasons, reasons_schema)), report
