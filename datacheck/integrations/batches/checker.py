"""One declaration, and the layouts of batch that it has met."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from datacheck.inputs.live.arrays import Importer
from datacheck.inputs.live.layout import BatchLayout
from datacheck.inputs.live.leaves import Leaves
from datacheck.integrations.batches.explain import explain
from datacheck.integrations.batches.report import BatchReport
from datacheck.integrations.batches.watch import FileWatch
from datacheck.run.engine import Device, check_device
from datacheck.schema.declaration import Declaration

_NAMINGS_KEPT, _TYPINGS_KEPT = 32, 8


class Checker:
    """Safe to use from several threads. It keeps neither a batch nor the model alive."""

    def __init__(self, declaration: Declaration | None, watch: FileWatch) -> None:
        self.declaration, self.watch = declaration, watch
        self._layouts: dict[tuple[Any, ...], list[BatchLayout]] = {}

    def check(
        self,
        batch: Any,
        model: Any,
        names: Sequence[str | None] | None,
        device: Device,
        number: int | None = None,
    ) -> BatchReport:
        started = time.perf_counter()
        check_device(device)
        leaves = Leaves(batch, names)
        for layout in self._layouts.get(key := leaves.key(), ()):
            if reading := layout.read(leaves, Importer(device)):
                break
        else:
            layout = BatchLayout(self.declaration, model, leaves, device)
            reading = layout.read(leaves, Importer(device))
            assert reading
            self.watch.add_contract(layout.plan.contract)
            if len(self._layouts) >= _NAMINGS_KEPT:
                self._layouts.clear()
            self._layouts[key] = [layout, *self._layouts.get(key, ())][:_TYPINGS_KEPT]
        found = None if layout.clears(reading) else explain(layout.plan, reading)
        return BatchReport(layout, reading, found, number, started)
