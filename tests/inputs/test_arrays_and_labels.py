"""Arrays, sparse matrices, labels and weights: equal ways to say a thing give equal models."""

import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn

from ..helpers import assert_same_model, make_data, peak_bytes

X, Y = make_data(120, 5, 3)
X[np.abs(X) < 0.5] = 0
X.flags.writeable = False


def fit(*args, **options):
    return sn.fit(*args, tol=1e-13, **options)


def test_layouts(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for same in (
        mapped,
        np.asfortranarray(X),
        strided,
        X.tolist(),
        X.astype(">f8"),
        X.astype(object),
    ):
        assert_array_equal(sn.fit(same, Y).coef, sn.fit(X, Y).coef)


@pytest.mark.parametrize("dtype, order", [("f8", "C"), ("f8", "F"), ("f4", "C")])
def test_a_contiguous_array_is_not_copied(dtype, order):
    X, y = make_data(40_000, 100, 3)
    X = np.asarray(X, dtype, order)
    assert peak_bytes(lambda: sn.fit(X, y).predict(X)) < X.nbytes * 0.9


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_formats(form, kind):
    matrix = kind(X).asformat(form)
    model = fit(matrix, Y, standardize=True)
    assert_same_model(model, fit(X, Y, standardize=True))
    assert_allclose(model.predict_proba(matrix), model.predict_proba(X), atol=1e-14)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_duplicated_read_only_sparse_is_not_modified(index_type):
    matrix = sparse.csr_array(X.shape)
    matrix.data = np.tile(X[:, ::-1] / 2, 2).ravel()
    matrix.indices = np.tile(np.arange(5, dtype=index_type)[::-1], 240)
    matrix.indptr = np.arange(121, dtype=index_type) * 10
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    before = pickle.dumps(matrix)
    assert_same_model(fit(matrix, Y), fit(X, Y))
    assert pickle.dumps(matrix) == before


def test_a_sparse_timestamp_keeps_its_digits():
    stamped = np.column_stack([X, 1.7e12 + np.arange(120) % 7])
    assert sn.fit(sparse.csr_array(stamped), Y).objective == pytest.approx(
        sn.fit(stamped, Y).objective, 1e-7
    )


def test_wide_sparse_data_is_solved_without_densifying():
    rng = np.random.default_rng(0)
    matrix, y = (
        sparse.random_array((5000, 80_000), density=2e-4, random_state=rng, format="csr"),
        rng.integers(3, size=5000),
    )
    assert peak_bytes(lambda: sn.fit(matrix, y)) < 1e8
    model = sn.fit(matrix, y, tol=1e-12)
    assert_allclose((np.eye(3)[y] - model.predict_proba(matrix)).T @ matrix, model.coef, atol=1e-3)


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


@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"class_weight": "balanced"}, {"l1_ratio": 1}]
)
def test_weights_equal_repeated_or_dropped_rows(options):
    weights = np.arange(120) % 4
    y = np.where(weights == 0, 7, Y)  # a class that only weightless rows have
    repeated = fit(np.repeat(X, weights, axis=0), np.repeat(y, weights), **options)
    assert_same_model(fit(X, y, sample_weight=weights, **options), repeated)


def test_class_weight():
    assert_same_model(
        fit(X, Y, class_weight={1: 3}), fit(X, Y, sample_weight=np.where(Y == 1, 3, 1))
    )
    assert_same_model(
        fit(X, Y, class_weight="balanced"), fit(X, Y, sample_weight=40 / np.bincount(Y)[Y])
    )


def test_standardize():
    wide = X * [1, 10, 1e3, 1e-3, 5] + 3
    model, plain = fit(wide, Y, standardize=True), fit(wide / wide.std(axis=0), Y)
    assert_allclose(model.coef * wide.std(axis=0), plain.coef, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"l1_ratio": 0.7}])
def test_counts_equal_weighted_rows(options):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.7, (120, 3)), columns=list("abc"))
    long = fit(
        np.repeat(X, 3, axis=0),
        list("abc") * 120,
        sample_weight=counts.to_numpy().ravel(),
        **options,
    )
    for matrix in (X, sparse.csr_array(X)):
        assert_same_model(fit(matrix, counts, **options), long)


@pytest.mark.parametrize(
    "y, classes",
    [
        (Y[:, None], [0, 1, 2]),
        (np.eye(3)[Y], [0, 1, 2]),
        (pd.DataFrame({"y": Y * 10 - 5}), [-5, 5, 15]),
        (Y / 2, [0, 0.5, 1]),
        (Y.astype(np.int8), [0, 1, 2]),
        (pd.Series(Y, dtype="Int64"), [0, 1, 2]),
        (pd.Series(np.array(list("abc"))[Y]), list("abc")),
        (pd.Categorical.from_codes(Y, list("zyxw")), list("zyx")),
    ],
)
def test_labels(y, classes):
    model = fit(X, y)
    assert model.classes.tolist() == classes
    assert_allclose(model.coef, fit(X, Y).coef, atol=1e-9)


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


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(name):
    kind = getattr(ml_dtypes, name)
    narrow, weights = X.astype(kind), (1 + Y).astype(kind)
    expected = fit(narrow.astype(np.float32), Y, sample_weight=1 + Y)
    for same in (narrow, pd.DataFrame(narrow), pd.DataFrame(narrow).astype({0: float})):
        model = fit(same, Y.astype(kind), sample_weight=weights)
        assert_same_model(model, expected)
        assert_array_equal(model.predict(same), expected.predict(narrow))
