"""The docstrings that `fit_path` and `fit_cv` complete from `fit`'s."""

import inspect
import re

import pytest

import softmax_numba as sn

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


@pytest.mark.parametrize("function", [sn.fit, sn.fit_path, sn.fit_cv])
def test_help_describes_every_argument(function):
    text = inspect.getdoc(function)
    described = re.findall(r"^    (\w+): ", text, re.MULTILINE)
    assert described == [
        *inspect.signature(function).parameters,
        "ConvergenceWarning",
        "SeparationWarning",
    ]
    assert "so that a\n        feature leaves the model" in text
