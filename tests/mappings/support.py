import json
from pathlib import Path

import pyarrow as pa

from tests.core.helpers import write

RESERVED = {"padding": 0, "unseen": 1}


def save(pairs, name="ids.json"):
    Path(name).write_text(json.dumps(pairs))
    return name


def categorify(values, name="unique.x.parquet", first=3):
    """As NVTabular 23.06 writes it: only the pandas index says where the ids start."""
    index = {"kind": "range", "name": None, "start": first, "stop": first + len(values), "step": 1}
    table = pa.table({"x": values, "x_size": [1] * len(values)})
    write(name, table.replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})}))
    return name


def encoded(vocabulary=None, **keys):
    vocabulary = vocabulary or {"mapping": "ids.json", "reserved": RESERVED}
    column = {"vocabulary": vocabulary, "encodes": "name", **keys}
    return {"columns": {"x": column}, "max_bad": "100%"}
