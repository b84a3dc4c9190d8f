from contextlib import nullcontext

import pytest

from ..solver.steering import general_solver


@pytest.fixture(params=[nullcontext, general_solver], ids=["usual route", "general solver"])
def each_route(request):
    """Run a test twice, since a small problem is solved in compiled code."""
    with request.param():
        yield
