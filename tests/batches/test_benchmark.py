import subprocess
import sys

from tests.support import ROOT


def test_the_gpu_part_times_every_form():
    command = [sys.executable, "-m", "benchmarks.batches", "--only", "gpu", "--rows", "64", "--runs", "1"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert all(f"| {form} |" in printed for form in ("Columns", "Values and offsets", "Keyed, lengths"))
