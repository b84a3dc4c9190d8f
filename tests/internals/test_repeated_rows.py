"""Rows that repeat are merged before solving, and nothing but the time shows it."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn
from softmax_numba._internal.fitting import scaled_problem
from softmax_numba._internal.fitting.search import fold, held_out
from softmax_numba._internal.rows import repeats
from softmax_numba._internal.rows.rows import Rows, Targets
from softmax_numba.sklearn import SoftmaxClassifier

from ..solver.steering import spying

N = 40_000


def repeated(n_distinct=60, n_columns=5, n_classes=3, n_rows=N):
    """Return X, y, and which of the distinct rows of X each row is."""
    rng = np.random.default_rng(1)
    shape = n_distinct, n_columns
    distinct = rng.normal(size=shape) * (rng.random(shape) < 0.6)  # some zeros are negative
    which = rng.integers(n_distinct, size=n_rows)
    scores = distinct @ rng.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns)
    return distinct[which], (scores[which] + rng.gumbel(size=(n_rows, n_classes))).argmax(1), which


def rows_of(X, y, weights=None):
    return Rows(X, Targets.of_labels(y, 3), np.ones(len(y)) if weights is None else weights)


@pytest.fixture
def merges(monkeypatch):
    """The number of rows that each attempt to merge has left, or None."""
    sizes = []

    def record(rows):
        merged = repeats.merge_repeats(rows)
        sizes.append(None if merged is None else len(merged.weights))
        return merged

    monkeypatch.setattr(scaled_problem, "merge_repeats", record)
    return sizes


@pytest.fixture
def both_ways(merges, monkeypatch):
    def run(function, *args, **options):
        merged = function(*args, **options)
        assert merges and None not in merges
        monkeypatch.setattr(scaled_problem, "merge_repeats", lambda rows: None)
        return merged, function(*args, **options)

    return run


def shapes():
    X, y, which = repeated()
    rng = np.random.default_rng(2)
    weights = rng.exponential(size=N) * (which > 3)
    table = pd.DataFrame({"level": (which % 30).astype(str).astype(object) + "a", "x": X[:, 0]})
    stamped = np.column_stack([X, 1.7e9 + 3600.0 * (which % 7)])
    yield "plain", X, y, {}
    yield "two classes", X, y > 0, {"fit_intercept": False}
    yield "float32 by column", np.asfortranarray(X, np.float32), y, {}
    yield "sparse lasso", sparse.csr_array(X), y, {"l1_ratio": 1, "penalty": 50}
    yield "factor", table, y, {"standardize": True, "penalty": 20}
    yield "weights", X, y, {"sample_weight": weights, "class_weight": "balanced"}
    yield "huge weights", X, y, {"sample_weight": 1e60 * weights, "penalty": 1e60}
    yield "offset", X, y, {"offset": rng.normal(size=(4, 3))[rng.integers(4, size=N)]}
    yield "counts", X, rng.integers(3, size=(N, 2)) * rng.random((60, 2))[which], {}
    yield "dependent", np.column_stack([X, X[:, 0] - X[:, 1], np.ones(N)]), y, {"penalty": 0}
    yield "free and excluded", X, y, {"penalty_factor": [0, 1, np.inf, 1, 2]}
    yield "timestamps", stamped, y, {}
    yield "no columns", X[:, :0], y, {}
    yield "one row", np.ones((N, 2)), np.tile([1.0, 3.0], (N, 1)), {}
    wide = repeated(n_distinct=8, n_columns=80)[:2]
    yield "wide once merged", *wide, {}
    yield "wide elastic net", *wide, {"l1_ratio": 0.5, "penalty": 30}


@pytest.mark.parametrize(("X", "y", "options"), [pytest.param(*s[1:], id=s[0]) for s in shapes()])
def test_a_fit_is_the_same(both_ways, X, y, options):
    merged, whole = both_ways(sn.fit, X, y, tol=1e-13, **options)
    assert merged.converged
    assert merged.objective == pytest.approx(whole.objective, rel=1e-10)
    assert_allclose(merged.coef, whole.coef, atol=2e-4)
    assert_allclose(merged.intercept, whole.intercept, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_default_grid_counts_the_rows_as_given(both_ways, l1_ratio):
    X, y, which = repeated()
    X[:, 0] = 1e-3 * (which < 3)  # a rare column in small units decides where the grid ends
    merged, whole = both_ways(sn.fit_path, sparse.csr_array(X), y, l1_ratio=l1_ratio, n_penalties=8)
    assert_array_equal(merged.penalties, whole.penalties)
    assert_allclose(*([m.objective for m in path.models] for path in (merged, whole)), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize("most_bytes", [0, 1 << 30], ids=["nothing kept", "probabilities kept"])
def test_each_fold_merges_its_own_rows(monkeypatch, most_bytes):
    X, y, _ = repeated(n_rows=60_000)
    weights = np.random.default_rng(2).exponential(size=len(y))
    options = {"penalties": [1e4, 10, 1e3], "folds": 2, "measure": "auc", "sample_weight": weights}
    monkeypatch.setattr(held_out, "_MOST_BYTES", most_bytes)
    with spying(fold, "_truth") as truths, spying(fold, "Problem") as problems:
        merged = sn.fit_cv(X, y, **options)
    assert all(len(call.args[0].weights) <= 180 for call in problems.call_args_list)
    n_scored = min(len(call.args[0].weights) for call in truths.call_args_list)
    assert n_scored >= 25_000 if most_bytes else n_scored <= 180

    monkeypatch.setattr(repeats, "_FEWEST_ROWS", np.inf)
    whole = sn.fit_cv(X, y, **options)
    assert merged.model.objective == pytest.approx(whole.model.objective, rel=1e-6)
    assert_allclose(merged.scores, whole.scores, atol=1e-5)
    assert_allclose(merged.held_out, whole.held_out, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The best penalty")
def test_a_search_keeps_folds_that_merging_has_made_light(monkeypatch):
    X, y, _ = repeated(n_rows=60_000)
    monkeypatch.setattr(held_out, "_MOST_BYTES", 0)
    with spying(fold, "Problem") as problems:
        search = sn.fit_cv(X, y, folds=2)
    assert problems.call_count == 2 * 2  # for the scores, and for each row's probabilities
    assert np.isfinite(search.held_out).all()


def test_an_estimator_merges(merges):
    X, y, _ = repeated()
    SoftmaxClassifier().fit(X, y)
    assert merges == [len(set(zip(map(tuple, X.tolist()), y, strict=True)))]


@pytest.mark.parametrize("kind", ["one column", "complete", "with ties"])
def test_separation_is_described_in_the_same_words(both_ways, kind):
    rng = np.random.default_rng(3)
    X = rng.integers(4, size=(N, 2)).astype(float)
    lead = X[:, 0] - 1.5 if kind == "one column" else X[:, 0] - X[:, 1]
    y = lead + rng.normal(size=N) / 100 > 0 if kind == "with ties" else lead > 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        both_ways(sn.fit, X, y, penalty=0)
    merged, whole = caught
    assert merged.category is sn.SeparationWarning
    assert str(merged.message) == str(whole.message)


def test_an_error_names_the_row_as_given():
    X, y, _ = repeated()
    X[12_345, 2] = np.inf
    with pytest.raises(ValueError, match=r"row 12,?345"):
        sn.fit(X, y)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
def test_rows_that_only_share_a_hash_stay_apart(monkeypatch, form):
    X = np.ones((N, 3))
    y = np.zeros(N)
    offset = np.zeros((N, 3))
    X[5_000, 1] = np.nextafter(1, 2)
    y[9_000] = 2
    offset[-1, 2] = 1e-300
    monkeypatch.setattr(repeats, "_hashes", lambda rows: np.zeros(len(rows.weights), np.uint64))
    rows = Rows(form(X), Targets.of_labels(y, 3), np.ones(N), offset=offset)
    assert_array_equal(repeats.merge_repeats(rows).weights, [N - 3, 1, 1, 1])


def test_zeros_of_either_sign_and_stored_zeros_are_equal():
    X = np.tile([[0.0, 1.0], [-0.0, 1.0]], (N // 2, 1))
    assert_array_equal(repeats.merge_repeats(rows_of(X, np.zeros(N))).weights, [N])
    stored = sparse.csr_array(np.tile([[0.0, 1.0], [2.0, 1.0]], (N // 2, 1)))
    stored.data[stored.data == 2] = 0
    assert_array_equal(repeats.merge_repeats(rows_of(stored, np.zeros(N))).weights, [N])


def test_many_weights_add_up_to_every_digit():
    n = 200_000
    merged = repeats.merge_repeats(rows_of(np.ones((n, 1)), np.zeros(n), np.full(n, 0.1)))
    assert merged.weights[0] == pytest.approx(n / 10, rel=1e-15, abs=0)


@pytest.mark.parametrize("order", ["sorted", "tiled"])
def test_repeats_are_found_in_any_order(order):
    distinct = np.arange(N // 8)
    which = distinct.repeat(8) if order == "sorted" else np.tile(distinct, 8)
    X = (which[:, None] >> np.arange(13) & 1).astype(float)
    assert_array_equal(repeats.merge_repeats(rows_of(X, np.zeros(N))).weights, np.full(N // 8, 8))


@pytest.mark.parametrize("n_equal", [0, N // 3])
def test_only_a_sample_of_distinct_rows_is_read(monkeypatch, merges, n_equal):
    _, y, _ = repeated()
    X = np.random.default_rng(4).normal(size=(N, 4))
    X[:n_equal] = 0
    monkeypatch.delattr(repeats, "_first_places")
    sn.fit(X, y)
    assert merges == [None]


def test_a_sample_that_misleads_causes_no_copy(monkeypatch):
    monkeypatch.setattr(repeats, "_estimate_distinct", lambda rows: 1)
    X = np.arange(N)[:, None] % (0.6 * N)
    assert repeats.merge_repeats(rows_of(X, np.zeros(N))) is None


def test_a_small_fit_does_not_look(monkeypatch, merges):
    monkeypatch.delattr(repeats, "_estimate_distinct")
    sn.fit(*repeated(n_rows=1000)[:2])
    assert merges == [None]


@pytest.mark.parametrize("order", ["C", "F"])
def test_merging_copies_little_of_x(merges, order):
    X, y, _ = repeated(n_columns=50, n_rows=50_000)
    fit = partial(sn.fit, np.asarray(X, order=order), y)
    fit()
    tracemalloc.start()
    fit()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert merges[-1] and peak < X.nbytes / 4


def test_the_bits_do_not_depend_on_the_threads(merges):
    X, y, _ = repeated(n_distinct=4000, n_columns=40, n_rows=60_000)
    one, two = (sn.fit(X, y, n_threads=n) for n in (1, 2))
    assert None not in merges
    assert_array_equal(one.coef, two.coef)
