import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(here):
    """These tests write their declarations and data to the working directory."""
