"""`split`: a caller's frame, parted into its good rows and its bad ones."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from datacheck.columns.arrays import to_numpy
from datacheck.errors import ValidationFailed
from datacheck.findings import NOT_SCANNED
from datacheck.inputs.frames import Frame
from datacheck.output.quarantine import REASONS, REPAIRED, ROW
from datacheck.plan.contract import Contract
from datacheck.report.report import Report
from datacheck.run.cleaning import cleaned
from datacheck.run.frames import FrameScan
from datacheck.run.options import Options
from datacheck.threads import Threads


def split_frame(
    frame: Frame, contract: Contract, options: Options, started: float
) -> tuple[Any, Any, Report]:
    table = frame.to_arrow(contract.declarations, all_columns=False)
    scan = FrameScan(table, contract, options, splitting=True)
    reasons_schema = pa.schema(REASONS | ({REPAIRED: pa.bool_()} if scan.repairer else {}))
    good, reasons, keep = [], [], np.ones(len(table), bool)
    with Threads(options.threads) as threads:
        for piece in scan.pieces(threads):
            if piece.rejected is None:
                good.append(piece.batch)
                continue
            reasons.append(piece.rejected.select(reasons_schema.names))
            rows = to_numpy(piece.rejected[ROW])
            repaired = to_numpy(piece.rejected[REPAIRED]) if scan.repairer else np.zeros(len(rows), bool)
            good += cleaned(piece.batch, rows - piece.first_row, repaired, scan.repairer)
            keep[rows[~repaired]] = False
        report = scan.report(threads, started)
    if any(finding.code in NOT_SCANNED for finding in scan.verdict.findings):
        raise ValidationFailed(report)  # no row can be called good

    changed = scan.repairer.fields if scan.repairer and scan.verdict.result.repaired else ()
    kept = frame.kept(keep, pa.Table.from_batches(good, table.schema), changed)
    return kept, frame.rejected(pa.Table.from_batches(reasons, reasons_schema)), report
