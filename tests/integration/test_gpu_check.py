"""`scripts/gpu-check` on a machine that has only the packages that it asks for."""

import runpy
import shutil
import subprocess
import sys
import time
from importlib.metadata import version

import pytest

from tests.support import ROOT, need_program

ON_THE_GPU_MACHINE = "numpy", "pyarrow", "pandas", "pytest", "hypothesis"


@pytest.fixture(scope="module")
def gpu_check(tmp_path_factory):
    """The command, in a copy of the checkout with its wheels and a bare Python."""
    folder, uv = tmp_path_factory.mktemp("machine"), need_program("uv")
    checkout, python = folder / "checkout", folder / "venv/bin/python"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder / "venv"], check=True)
    packages = [f"{name}=={version(name)}" for name in ON_THE_GPU_MACHINE]
    subprocess.run([uv, "pip", "install", "-q", "--python", python, "pip", *packages], check=True)
    command = [python, checkout / "scripts/gpu-check"]
    subprocess.run([*command, "collect", f"--python=3.{sys.version_info.minor}"], check=True)
    assert not list(checkout.glob("build/gpu-wheels/polars*"))
    return command


def test_the_selection_passes_with_only_what_collect_carries(gpu_check, monkeypatch):
    monkeypatch.delenv("DATACHECK_TEST_EVERYTHING", raising=False)
    done = subprocess.run([*gpu_check, "rehearsal"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert done.stdout.count(" PASSED") > 300


def test_a_step_that_is_cut_has_shown_its_output(capsys):
    passes = runpy.run_path(str(ROOT / "scripts/gpu-check"))["passes"]
    assert not passes("step", ["sh", "-c", "echo so far; sleep 600"], time.monotonic() + 2)
    assert capsys.readouterr().out.splitlines()[1:] == ["step: so far", "step: stopped at the time limit"]
