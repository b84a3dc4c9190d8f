"""Bad arrays and arguments are refused at once, by name."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import softmax_numba as sn

from ..helpers import make_data

X, Y = make_data(120, 5, 3)
X[np.abs(X) < 0.5] = 0
X.flags.writeable = False


@pytest.mark.parametrize(
    "form, part, value",
    [
        ("csr", "indices", 99),
        ("csr", "indices", -1),
        ("csc", "indices", 999),
        ("csr", "indptr", 9999),
        ("coo", "col", 99),
    ],
)
def test_malformed_sparse(form, part, value):
    matrix = sparse.csr_array(X).asformat(form)
    getattr(matrix, part)[1] = value
    for call in (lambda: sn.fit(matrix, Y), lambda: sn.fit(X, Y).predict(matrix)):
        with pytest.raises(ValueError, match="malformed"):
            call()


def spoiled(values, value, dtype=float):
    values = np.array(values, dtype)
    values[(7, 2)[: values.ndim]] = value
    return values


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"X": spoiled(X, np.nan)}, r"NaN\) in row 7, column 2"),
        ({"X": sparse.csr_array(spoiled(X, -np.inf))}, "infinite value in row 7, column 2"),
        ({"X": spoiled(X, None, object)}, "row 7, column 2"),
        ({"X": spoiled(X, 1e200)}, "Column 2.*Rescale"),
        ({"X": X * 1e-200}, "Column 0.*Rescale"),
        ({"X": np.ma.array(X)}, "masked"),
        ({"X": X[:, 0]}, "reshape"),
        ({"X": X.astype(complex)}, "real numbers"),
        ({"X": X.astype(str)}, "real numbers"),
        ({"X": [[1, 2], [3]]}, "rectangular"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"y": Y[1:]}, r"each row of X \(120\)"),
        ({"y": None}, "y must have"),
        ({"y": 0 * Y}, "one class"),
        ({"y": X[:, 0] + np.arange(120)}, "continuous"),
        ({"y": spoiled(Y, np.nan)}, "missing.*row 7"),
        ({"y": spoiled(Y.astype(str), None, object)}, "missing.*row 7"),
        ({"y": ["a", "b", np.nan] * 40}, "missing.*row 2"),
        ({"y": ["a", 1] * 60}, "cannot be sorted"),
        ({"y": np.ma.array(Y)}, "masked"),
        ({"y": spoiled(np.eye(3)[Y], -1)}, "position 7"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, "different indexes"),
        ({"sample_weight": spoiled(Y, -1)}, "sample_weight is -1.0 at position 7"),
        ({"sample_weight": 0 * Y}, "weight is zero"),
        ({"sample_weight": [1, 2]}, "sample_weight must have"),
        ({"class_weight": {"1": 2}}, "class_weight names '1'"),
        ({"class_weight": "auto"}, "class_weight must be"),
        *[
            ({name: bad}, name)
            for name in ("penalty", "tol", "l1_ratio")
            for bad in (-1, np.nan, np.inf, "1")
        ],
        *[({name: bad}, name) for name in ("max_iter", "n_threads") for bad in (0, 1.5, True)],
        *[({name: "no"}, name) for name in ("grouped", "standardize", "fit_intercept", "progress")],
        *[({"penalty_factor": bad}, "penalty_factor") for bad in ([1], [-1] * 5, {"z": 1})],
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_bad_input_to_predict(method):
    predict = getattr(sn.fit(X, Y, l1_ratio=1, penalty=1e9), method)  # zeros must not hide a NaN
    for bad, message in (
        (spoiled(X, np.inf), "row 7, column 2"),
        (X[:, :4], "4 columns"),
        (X[0], "one row"),
    ):
        with pytest.raises(ValueError, match=message):
            predict(bad)


def test_problems_too_large_are_refused_at_once():
    with pytest.raises(ValueError, match="1,000,000 different values"):
        sn.fit(np.zeros((10**6, 1)), np.arange(10**6))
    with pytest.raises(ValueError, match="GB of memory"):
        sn.fit(sparse.csr_array((1000, 10**9)), np.arange(1000))


class Container:
    """Like an AnnData, whose every row is another AnnData."""

    shape = X.shape

    def __len__(self):
        return len(X)

    def __getitem__(self, _):
        raise AssertionError("NumPy would go on asking for rows")


class Tensor:
    """Like PyTorch's, in bfloat16."""

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Got unsupported ScalarType BFloat16")


@pytest.mark.parametrize("value, message", [(Container(), r"\.X"), (Tensor(), r"float\(\)")])
def test_what_numpy_cannot_read_is_refused(value, message):
    for call in (
        lambda: sn.fit(value, Y),
        lambda: sn.fit(X, value),
        lambda: sn.fit(X, Y, sample_weight=value),
        lambda: sn.fit_cv(value, Y),
        lambda: sn.infer(value, Y),
        lambda: sn.fit(X, Y).predict(value),
        lambda: sn.h_theta(np.ones((3, 5)), value),
    ):
        with pytest.raises(ValueError, match=f"{type(value).__name__}.*{message}"):
            call()
