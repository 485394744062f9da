"""A pytest plugin that keeps the tests that use a GPU, by a fixture or by a parameter."""

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--share", default="1/1", metavar="K/N", help="run every Nth of those tests, from the Kth"
    )


@pytest.hookimpl(trylast=True)  # after -k, so that no share is left without tests
def pytest_collection_modifyitems(config, items):
    def uses_gpu(item):
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        return "gpu" in (*item.fixturenames, *(value for value in parameters if isinstance(value, str)))

    share, shares = map(int, config.getoption("share").split("/"))
    items[:] = list(filter(uses_gpu, items))[share - 1 :: shares]
