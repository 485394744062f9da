"""Days of made-up data, and what `--baseline` says of them."""

import numpy as np
import pyarrow as pa

import datacheck
from datacheck.run.baselines import drift_from, load_baselines

ROWS = 5000


def profiled(values, declared=None):
    return datacheck.validate(pa.table({"x": values}), {"columns": {"x": declared or {}}}, profile=True)


def judged(today, baselines, limit=None):
    limits = {} if limit is None else {"x": limit}
    return drift_from(load_baselines(baselines), today.profile, today.to_dict()["rows"]["total"], limits)


def as_released(report):
    """Without the keys that the first release lacked."""
    document = report.to_dict()
    for column in document["profile"].values():
        for key in "next_top", "magnitudes", "times", "empty_lists":
            column.pop(key, None)
    return datacheck.Report(document)


def lists(lengths, value=1):
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, np.arange(offsets[-1]) % 7 + value)
