"""The main job under the real CuPy with the kernels' real PTX, on a simulator. It is no GPU result."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import datacheck
from tests.core.helpers import quarantined
from tests.support import ROOT, need_module, shared_data

need_module("cupy")

SIMULATOR = ROOT.parent / "shared/tools/ptxsim/run"
if not SIMULATOR.exists() or not Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include").is_dir():
    pytest.skip("the simulator, or the CUDA headers that it needs, are not here", allow_module_level=True)

SETS = sorted(folder for folder in shared_data("nvtabular").glob("*/*") if folder.name in ("train", "valid"))


@pytest.mark.parametrize("data", SETS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_the_screen_and_the_kernels_give_one_report(data, here):
    on_cpu = datacheck.validate(data, out="cpu", device="cpu").to_dict()
    done = subprocess.run(
        [SIMULATOR, "datacheck", "validate", data, "--device", "gpu", "--out", "gpu", "--json"],
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == (on_cpu["status"] == "failed"), done.stderr[-3000:]
    on_gpu = json.loads(done.stdout)
    runs = on_cpu.pop("run"), on_gpu.pop("run")
    assert [run["device"] for run in runs] == ["cpu", "gpu"]
    assert all(run["screen"]["cleared"] > 0 for run in runs)
    assert on_gpu == on_cpu
    assert repr(quarantined("gpu")) == repr(quarantined("cpu"))
