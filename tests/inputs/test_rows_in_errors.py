"""An error gives the row as the user counts it, whatever has been left out."""

import pickle

import numpy as np
import pytest

import softmax_numba as sn

from ..helpers import make_table

X, Y = make_table(90)
IS_ROW = np.arange(90) == 61
NAME = "seats in row 3"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"X": X.assign(**{NAME: np.where(IS_ROW, np.inf, 1)})}, f"row 61, column '{NAME}'"),
        ({"X": X.assign(**{NAME: X["city"].mask(IS_ROW)})}, f"row 61, column '{NAME}'"),
        ({"y": Y.mask(IS_ROW)}, r"y has .* in row 61\."),
        ({"y": np.where(IS_ROW[:, None], -1, np.ones((90, 3)))}, r"is -1.0 at position 61\."),
        ({"offset": np.where(IS_ROW[:, None], np.inf, np.zeros((90, 3)))}, "row 61, for class"),
    ],
)
def test_after_rows_are_left_out(arguments, message):
    with pytest.raises(ValueError, match=message) as caught:
        sn.infer(**{"X": X, "y": Y} | arguments, subset=np.arange(90) >= 10)
    sent = pickle.loads(pickle.dumps(caught.value))  # as from a worker process
    assert sent.row == caught.value.row == 61
    assert str(sent) == str(caught.value)
