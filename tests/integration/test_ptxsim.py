"""The main job and a few of the GPU tests, with the real CuPy and PTX on a simulator. It is no GPU result."""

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

QUICK_TESTS = [
    "tests/gpu/test_live.py::test_the_cuda_array_interface_is_enough",
    "tests/gpu/test_live.py::test_the_report_is_that_of_the_host[40]",
    "tests/gpu/test_builds.py::test_every_type_in_one_batch_is_checked_once",
    "tests/gpu/test_screen.py::test_a_fault_narrows_its_column_to_its_rows",
    "tests/gpu/test_blocks.py::test_snappy_is_expanded_to_the_very_bytes",
    "tests/gpu/test_blocks.py::test_every_row_and_value_is_laid_out_in_its_place",
    "tests/gpu/test_backend.py::test_the_callers_stream_stays_current",
    "tests/gpu/test_probes.py::test_each_rule_suspects_its_offenders_and_no_sound_row",
    "tests/gpu/test_live_tokens.py::test_a_training_batch_stays_on_the_device",
    "tests/gpu/test_resident_frames.py::test_every_layout_reads_as_on_the_host",
    "tests/gpu/test_resident_frames.py::test_a_real_event_is_waited_for",
    "tests/gpu/test_resident_frames.py::test_a_slice_gets_the_hosts_report[few-of_tokens]",
]


def simulated(*command, **options):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DATACHECK_TEST_REAL_GPU": "1"}
    return subprocess.run([SIMULATOR, *command], env=environment, capture_output=True, text=True, **options)


def test_a_selection_of_the_gpu_tests_passes():
    done = simulated("pytest", "-q", "-p", "no:cacheprovider", *QUICK_TESTS, cwd=ROOT)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    assert "skipped" not in done.stdout


@pytest.mark.parametrize("data", SETS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_the_screen_and_the_kernels_give_one_report(data, here):
    on_cpu = datacheck.validate(data, out="cpu", device="cpu").to_dict()
    done = simulated("datacheck", "validate", data, "--device", "gpu", "--out", "gpu", "--json")
    assert done.returncode == (on_cpu["status"] == "failed"), done.stderr[-3000:]
    on_gpu = json.loads(done.stdout)
    runs = on_cpu.pop("run"), on_gpu.pop("run")
    assert [run["device"] for run in runs] == ["cpu", "gpu"]
    assert all(run["screen"]["cleared"] > 0 for run in runs)
    assert on_gpu == on_cpu
    assert repr(quarantined("gpu")) == repr(quarantined("cpu"))
