"""What a run hands to its caller stays as it was made."""

import pickle
from dataclasses import FrozenInstanceError, fields

import pytest

from datacheck.findings import Finding
from datacheck.progress import Progress


@pytest.mark.parametrize("value", [Progress(0.5, 10, 1), Finding.warning("empty_file", "It holds no rows.")])
def test_it_is_frozen_and_hashable(value):
    with pytest.raises(FrozenInstanceError):
        setattr(value, fields(value)[0].name, None)
    assert pickle.loads(pickle.dumps(value)) in {value}
