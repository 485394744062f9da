"""The manual's example of `split` inside Spark, on a real local Spark."""

import os
import subprocess
import sys

from tests.manual import blocks
from tests.support import need_module, need_program

ON_LOOPBACK = (
    "--master local[1] --conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1 pyspark-shell"
)


def test_split_in_map_in_arrow(tmp_path):
    need_module("pyspark")
    need_program("java")
    [example] = [code for _, code in blocks("docs/clean-copy.md") if "pyspark" in code]
    spark = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_SUBMIT_ARGS": ON_LOOPBACK,
        "PYSPARK_PYTHON": sys.executable,
    }
    done = subprocess.run(
        [sys.executable, "-c", example], cwd=tmp_path, env=os.environ | spark, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
