"""No problem needs half as many passes again as was recorded. See `pass_counts.py`."""

import pytest

from .pass_counts import NAMES, count_passes, recorded


def test_every_problem_has_a_record():
    assert list(recorded()) == NAMES


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_passes_have_not_grown(name):
    assert 0 < count_passes(name) < 1.5 * recorded()[name]
