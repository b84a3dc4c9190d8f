import pytest

from .steering import general_solver


@pytest.fixture
def general_solver_only():
    with general_solver():
        yield
