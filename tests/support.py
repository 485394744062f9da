"""What tests need from outside the project, and what happens when it is missing."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def _missing(reason):
    # CI installs everything and sets this, so that nothing is skipped there unnoticed.
    if os.environ.get("DATACHECK_TEST_EVERYTHING"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def need_module(name):
    if importlib.util.find_spec(name) is None:
        _missing(f"{name} is not installed")


def need_program(name):
    return shutil.which(name) or _missing(f"{name} is not on PATH")


def shared_data(path):
    """Third-party samples, which may not be redistributed and so live beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the sample data is not beside this checkout", allow_module_level=True)
    if not (folder / path).exists():
        pytest.fail(f"the sample data lacks {path}", pytrace=False)
    return folder / path
