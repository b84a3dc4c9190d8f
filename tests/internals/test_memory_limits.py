"""The check on a model's size reads the limits of the process, from wherever they are set."""

import sys

import pytest

from ..helpers import run_code

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
@pytest.mark.parametrize(
    "limit",
    [
        "resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, resource.RLIM_INFINITY))",
        "sn._internal.inputs.arguments._CONTAINER_LIMITS = [{file!r}]",
    ],
    ids=["address space", "container"],
)
def test_the_memory_check_knows_the_limits_of_the_process(limit, tmp_path):
    (tmp_path / "memory.max").write_text("2000000000\n")
    code = f"""
        import resource, numpy as np, pytest, softmax_numba as sn
        {limit.format(file=str(tmp_path / "memory.max"))}
        with pytest.raises(ValueError, match=r"needs about 8.0 GB.* may use [0-6]"):
            sn.fit(np.ones((1000, 40_000), np.float32), np.arange(1000))
    """
    run_code(code, OPENBLAS_NUM_THREADS="1")
