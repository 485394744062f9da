import pytest

from benchmarks.workloads import WORKLOADS
from tests.benchmark_support import assert_finds_the_planted_rows
from tests.support import need_module

need_module("dataframely")


@pytest.mark.parametrize("workload", WORKLOADS)
def test_dataframely_sets_aside_the_planted_rows(workload, tmp_path):
    assert_finds_the_planted_rows("with_dataframely", workload, tmp_path)
