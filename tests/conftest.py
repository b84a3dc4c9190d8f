import os

import pytest
from hypothesis import HealthCheck, settings

import reference

os.environ["MPLBACKEND"] = "agg"
# The test processes share the cores, so an idle thread must sleep and not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def iris():
    return reference.load_iris()
