"""Whether a resident batch teaches its end token."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from datacheck.columns.column import NO_ITEMS, Columns, Indices
from datacheck.gpu.backend import GpuBackend
from datacheck.gpu.probe_job import run_probes
from datacheck.gpu.probes import Probe, ProbePlan, Seeks
from datacheck.schema.tokens import TokenColumn


class UnlearnedEnds:
    """As `rules.tokens.labels.end_tokens`, for a column that must learn its end."""

    def __init__(self, backend: GpuBackend, index: int, ids: TokenColumn) -> None:
        assert ids.labels is not None
        self._backend, self._index, self._ends = backend, index, len(ids.ends)
        labels, ignore, shift = ids.labels.name, ids.labels.ignore, ids.labels.shift
        learned = [Probe(Seeks.LEARNED_END, labels, special=end) for end in ids.ends]
        unlearned = [
            Probe(Seeks.UNLEARNED_END, labels, ids.name, ids.mask, special=ignore, padding=end, shift=shift)
            for end in ids.ends
        ]
        self._plan = ProbePlan(learned + unlearned)

    def rows(self, columns: Columns) -> Indices:
        """Those where an end token closes a learned text. There are none if any end token is a label."""
        device = self._backend.device(self._index)
        with device.current():
            stream = self._backend.cupy.cuda.get_current_stream()
            _, rows = run_probes(device, stream, self._plan, columns, self._wanted)
        return np.unique(np.concatenate([NO_ITEMS, *rows]))

    def _wanted(self, counts: Sequence[int]) -> range:
        return range(0) if any(counts[: self._ends]) else range(self._ends, len(counts))
