"""A pytest plugin that keeps the tests that use a GPU, by a fixture or by a parameter."""


def pytest_collection_modifyitems(items):
    def uses_gpu(item):
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        return "gpu" in (*item.fixturenames, *(value for value in parameters if isinstance(value, str)))

    items[:] = filter(uses_gpu, items)
