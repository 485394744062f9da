import numpy as np
import pytest

from tests.gpu.fixtures import emulated_gpu, gpu  # noqa: F401


@pytest.fixture(params=["cpu", "gpu"])
def array(request):
    """Makes an array on each device in turn."""
    place = request.getfixturevalue("gpu").resident if request.param == "gpu" else np.asarray
    return lambda values, dtype=None: place(np.asarray(values, dtype))
