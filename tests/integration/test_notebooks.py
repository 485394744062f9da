"""Each notebook runs from top to bottom, and shows what its text says it does."""

import re

import pytest

from tests.support import ROOT, need_module

need_module("nbclient")
need_module("ipykernel")

NOTEBOOKS = ROOT / "notebooks"
SHOWN = {
    "1-clean-copy": [
        "Failed",
        "A size of 10001 would fit",
        "Tolerated",
        "passed: 149,993 rows kept, 7 set aside",
    ],
    "2-embedding-bag-error": [
        r"PyTorch raised \w+Error: .*500",
        "A size of 501 would fit",
        r"loss by epoch: 0\.[4-9]\d+ .* 0\.[01]\d+\n",
    ],
    "3-quarantine-triage": [
        "likely undeclared padding",
        "android",
        r"[1-9]\d rows recovered, [1-9]\d* still bad",
    ],
}


def test_every_notebook_is_run_here():
    assert {path.stem for path in NOTEBOOKS.glob("*.ipynb")} == set(SHOWN)


@pytest.mark.parametrize("name", SHOWN)
def test_notebook(name, here, monkeypatch):
    import nbformat
    from jupyter_client import AsyncKernelManager
    from nbclient import NotebookClient

    if "embedding" in name:
        need_module("torch")
    for variable in "TMPDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(variable, str(here))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    # A socket file, so that no port is opened. Its path is relative, as such paths must be short.
    kernel = AsyncKernelManager(transport="ipc", ip="kernel")
    NotebookClient(notebook, km=kernel, timeout=180).execute(cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    shown = "".join(output.get("text") or output.data.get("text/html", "") for output in outputs)
    assert [pattern for pattern in SHOWN[name] if not re.search(pattern, shown)] == []
