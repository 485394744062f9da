"""The package as users get it: outside the checkout, from a wheel and from a git URL."""

import json
import os
import subprocess
import sys
import zipfile

from tests.support import ROOT, need_program


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def installed(requirement, folder):
    """The report of the demo, run by a fresh installation, and its standard error."""
    uv = need_program("uv")
    run(uv, "venv", "--python", sys.executable, folder / "env")
    run(uv, "pip", "install", "--python", folder / "env/bin/python", requirement)
    demo = run(folder / "env/bin/datacheck", "demo", cwd=folder)
    assert "TOLERATED" in demo.stdout
    return json.loads((folder / "datacheck-demo/out/report.json").read_text()), demo.stderr


def test_from_git_with_a_compiler_and_from_a_wheel_without(tmp_path):
    no_compiler = os.environ | {"CC": "/nonexistent", "CXX": "/nonexistent"}
    run(need_program("uv"), "build", "--out-dir", tmp_path, ROOT, env=no_compiler)
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "datacheck/native/locate.cu" in names  # NVRTC compiles these on the user's machine
    assert not any(name.endswith(".so") for name in names)

    pure, notice = installed(wheel, tmp_path / "pure")
    compiled, silence = installed(f"datacheck @ git+{ROOT.as_uri()}", tmp_path / "compiled")
    assert notice.count("\n") == 1 and "lacks the native screen" in notice and not silence
    assert pure.pop("run")["screen"]["cleared"] == 0
    assert compiled.pop("run")["screen"]["cleared"] > 0
    assert pure == compiled
