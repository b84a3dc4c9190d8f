"""Our estimators in the place of scikit-learn's."""

import re
import warnings
from unittest import mock

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression, LogisticRegressionCV, SoftmaxClassifier

from ..helpers import ROOT, as_sparse, make_data, make_factor_table, objective, optimum, run_code

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore:.*(l1_ratio|penalty=)"
)
SINGLE_FITS = [LogisticRegression, SoftmaxClassifier]
TIGHT = {"tol": 1e-12, "max_iter": 10_000}
IS_BEFORE_1_8 = hasattr(LogisticRegression(), "multi_class")
HAS_ALPHA = hasattr(LogisticRegression(), "alpha")


def mixing(kind, l1_ratio):
    """The arguments for an elastic net, which had to be named before scikit-learn 1.8."""
    is_named = IS_BEFORE_1_8 and kind is not SoftmaxClassifier
    ratio = {"l1_ratios" if np.ndim(l1_ratio) else "l1_ratio": l1_ratio}
    return ratio | (
        {"penalty": "l1" if np.all(l1_ratio == 1) else "elasticnet"} if is_named else {}
    )


def assert_same_fit(ours, theirs, X):
    assert_array_equal(ours.classes_, theirs.classes_)
    for mine, expected, atol in (
        (ours.predict_proba(X), theirs.predict_proba(X), 5e-6),
        (ours.decision_function(X), theirs.decision_function(X), 1e-4),
        (ours.coef_, theirs.coef_, 2e-5),
        (ours.intercept_, theirs.intercept_, 2e-5),
    ):
        assert (mine.shape, mine.dtype) == (expected.shape, expected.dtype)
        assert_allclose(mine, expected, atol=atol)


@parametrize_with_checks(
    [
        SoftmaxClassifier(),
        SoftmaxClassifier(standardize=True, missing="impute", unseen="ignore"),
        LogisticRegression(),
        LogisticRegressionCV(Cs=[0.1, 1], cv=3),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": np.inf},
        {"C": 0.01, "class_weight": "balanced"},
        {"class_weight": {"b": 3}, "fit_intercept": False},
        {"C": 0.1, "l1_ratio": 0.5},
        {"C": 0.1, "l1_ratio": 1},
    ],
)
def test_matches_logistic_regression(K, options):
    X, y = make_data(K=K)
    y, ratio = np.array(["a", "b", "c"])[y], options.get("l1_ratio")
    solver = {"solver": "saga", **mixing(None, ratio)} if ratio else {"solver": "newton-cg"}
    theirs = linear_model.LogisticRegression(**TIGHT, **options | solver).fit(X, y)
    assert_same_fit(LogisticRegression(**options | solver).fit(X, y), theirs, X)
    assert_same_fit(SoftmaxClassifier(**options).fit(X, y), theirs, X)


@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"scoring": "neg_log_loss", "class_weight": {1: 2}},
        {"scoring": lambda model, X, y, **_: -abs(model.coef_.std() - 0.3), "refit": False},
        {"scoring": "balanced_accuracy", "fit_intercept": False, "cv": KFold(2)},
        {"scoring": "neg_log_loss", "solver": "saga", **mixing(None, [0.2, 0.9])},
    ],
)
def test_matches_logistic_regression_cv(K, options):
    (X, y), weights = make_data(K=K), 1 + np.arange(200) % 2
    options = {"Cs": [1, 0.1, 0.3], "cv": 3, "solver": "newton-cg"} | options
    ours = LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(**TIGHT, **options).fit(X, y, weights)
    assert_same_fit(ours, theirs, X)
    assert vars(ours).keys() == vars(theirs).keys()
    assert_array_equal(ours.C_, theirs.C_)
    # By default a fold is fitted only as tightly as its score can show.
    tight = LogisticRegressionCV(tol=1e-6, **options).fit(X, y, weights)
    for name, fitted in ("scores_", ours), ("coefs_paths_", tight):
        mine, expected = (getattr(model, name) for model in (fitted, theirs))
        if isinstance(mine, dict):
            mine, expected = mine[1], expected[1]
        assert_allclose(mine, expected, atol=1e-4)


@pytest.mark.skipif(not HAS_ALPHA, reason="alpha came with scikit-learn 1.10")
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize(
    "kind, options",
    [
        (LogisticRegression, {"alpha": 0}),
        (LogisticRegression, {"alpha": 7, "l1_ratio": 0.5, "solver": "saga"}),
        (LogisticRegressionCV, {"alphas": 3}),
        (LogisticRegressionCV, {"alphas": [1, 30, 0, 5], "scoring": "neg_log_loss"}),
    ],
)
def test_alpha(kind, options, K):
    X, y = make_data(K=K)
    y, options = np.array([9, 2, 5])[y], {"solver": "newton-cg"} | options
    ours = kind(**options).fit(X, y)
    theirs = getattr(linear_model, kind.__name__)(**TIGHT, **options).fit(X, y)
    assert_same_fit(ours, theirs, X)
    if kind is LogisticRegressionCV:
        assert_array_equal(ours.alphas_, theirs.alphas_)
        assert_allclose(ours.scores_, theirs.scores_, atol=1e-4)


@pytest.mark.skipif(not IS_BEFORE_1_8, reason="multi_class was removed in scikit-learn 1.8")
@pytest.mark.parametrize("K, scheme", [(2, "multinomial"), (3, "ovr")])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3}])
@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_multi_class(kind, K, scheme, class_weight):
    X, y = make_data(K=K)
    options = {"multi_class": scheme, "class_weight": class_weight, "solver": "newton-cg"}
    theirs = getattr(linear_model, kind.__name__)(**TIGHT, **options).fit(X, y)
    assert_same_fit(kind(**options).fit(X, y), theirs, X)


@pytest.mark.parametrize("solver", ["lbfgs", "liblinear", "saga"])
def test_solver_settings_cannot_spoil_the_answer(solver):
    X, y = make_data()
    X *= [1e3, 1, 1e-2, 50]
    ours = LogisticRegression(solver=solver, dual=True, intercept_scaling=9, tol=1, max_iter=1)
    fitted = mock.Mock(coef=ours.fit(X, y).coef_, intercept=ours.intercept_)
    assert objective(fitted, X, y) == pytest.approx(optimum(X, y), rel=1e-10)
    assert_allclose(ours.predict_proba(X), sn.fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    "options, ours",
    [({"max_iter": 1}, sn.ConvergenceWarning), ({"C": np.inf}, sn.SeparationWarning)],
)
def test_scikit_learns_filter_catches_our_warnings(options, ours, iris):
    with pytest.warns(ours):
        SoftmaxClassifier(**options).fit(*iris)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        SoftmaxClassifier(**options).fit(*iris)


@pytest.mark.parametrize("kind", SINGLE_FITS)
def test_predictions_follow_the_attributes(kind, iris):
    X, y = iris
    model = kind().fit(X, y)
    expected = model.predict_proba(X)
    assert sparse.issparse(model.sparsify().coef_)
    assert_allclose(model.predict_proba(X), expected)
    model.coef_, model.intercept_ = np.zeros((3, 4)), np.array([0, -1000, 0])
    assert_allclose(model.predict_log_proba(X[:1]), [np.array([0, -1000, 0]) - np.log(2)])


@pytest.mark.parametrize("kind", SINGLE_FITS)
def test_select_from_model_keeps_every_nonzero_feature(kind):
    selector = SelectFromModel(kind(C=0.2, **mixing(kind, 1))).fit(*make_data(d=30))
    assert_array_equal(selector.get_support(), selector.estimator_.coef_.any(axis=0))


@pytest.mark.parametrize("kind", SINGLE_FITS)
@pytest.mark.parametrize("K", [2, 3, 4])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"l1_ratio": 0.5}])
def test_a_class_without_weight_keeps_its_place(kind, K, options):
    X, y = make_data(K=K)
    ours = kind(**options | mixing(kind, options.get("l1_ratio", 0))).fit(X, y, y != 1)
    assert ours.classes_.tolist() == list(range(K))
    if "l1_ratio" not in options:
        theirs = linear_model.LogisticRegression(solver="newton-cg", **TIGHT, **options)
        assert_allclose(ours.predict_proba(X), theirs.fit(X, y, y != 1).predict_proba(X), atol=1e-5)
    if "fit_intercept" not in options:
        assert ours.predict_proba(1000 * X)[:, 1].max() < 2e-12


@pytest.mark.parametrize("kind", [*SINGLE_FITS, LogisticRegressionCV])
def test_balanced_weights_pass_over_a_class_without_weight(kind):
    if kind is LogisticRegressionCV and sklearn.__version__.startswith("1.6."):
        pytest.skip("scikit-learn 1.6 balances by counts of rows")
    X, y = make_data(K=3)
    options = {"class_weight": "balanced"} | ({"Cs": [1]} if kind is LogisticRegressionCV else {})
    kept = y != 1
    ours = kind(**options).fit(X, y, kept)
    # Two rows of coefficients are penalised half as much as the one row of a logit.
    expected = SoftmaxClassifier(C=2, class_weight="balanced").fit(X[kept], y[kept])
    assert_allclose(ours.predict_proba(X)[:, [0, 2]], expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("kind", SINGLE_FITS)
def test_class_weight_may_name_a_class_that_a_fold_lacks(kind):
    X, y = make_data(K=2)
    ours = kind(class_weight={0: 1, 1: 3, 2: 5}).fit(X, y)
    assert_same_fit(ours, kind().fit(X, y, 1 + 2 * y), X)
    with pytest.raises(ValueError, match="class_weight names '1'"):
        kind(class_weight={"1": 3}).fit(X, y)
    with pytest.raises(ValueError, match=r"weight is zero|one non-zero"):
        kind(class_weight={0: 0, 1: 0}).fit(X, y)


@pytest.mark.parametrize("kind", SINGLE_FITS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_warm_start(kind, fit_intercept, iris):
    X, y = iris
    model = kind(warm_start=True, fit_intercept=fit_intercept).fit(X, y)
    assert model.n_iter_[0] > 1 >= model.fit(X, y).n_iter_[0]
    assert model.fit(X[50:, :2], y[50:]).coef_.shape == (1, 2)
    assert model.n_iter_[0] > 1 >= model.fit(X[50:, :2], y[50:]).n_iter_[0]


@pytest.mark.parametrize("kind", [list, tuple])
def test_l1_ratios_without_a_refit(kind):
    (X, y), ratios = make_data(), kind([0.2, 0.9])
    options = {"Cs": [1, 0.1], "cv": 3, "solver": "saga", "scoring": "neg_log_loss", "refit": False}
    ours = LogisticRegressionCV(**options, **mixing(None, ratios)).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(**TIGHT, **options, **mixing(None, np.array(ratios)))
    assert_same_fit(ours, theirs.fit(X, y), X)
    assert_array_equal(ours.l1_ratio_, theirs.l1_ratio_)
    assert ours.l1_ratios is ratios


@pytest.mark.slow
def test_an_accelerators_patch_is_passed_over():
    run_code("""
        from sklearn import linear_model as public
        from sklearn.linear_model import _logistic
        names = "LogisticRegression", "LogisticRegressionCV"
        for name in names:  # as sklearnex.patch_sklearn does
            patch = type(name, (getattr(public, name),), {"fit": None, "__module__": "patch"})
            setattr(public, name, patch), setattr(_logistic, name, patch)
        from softmax_numba import sklearn as ours
        from tests.helpers import make_data
        for name in (*names, "SoftmaxClassifier"):
            assert "patch" not in str(getattr(ours, name).__mro__)
            assert getattr(ours, name)().fit(*make_data()).score(*make_data()) > 0.45
    """)


@pytest.mark.slow
@pytest.mark.parametrize("refit", [False, True])
def test_folds_in_other_processes(refit):
    one, two = (LogisticRegressionCV(Cs=2, cv=2, refit=refit, n_jobs=n) for n in (1, 2))
    assert_array_equal(one.fit(*make_data()).coef_, two.fit(*make_data()).coef_)


def test_the_classifiers_model(iris):
    classifier = SoftmaxClassifier(C=2, n_threads=1).fit(*iris)
    assert_allclose(classifier.model_.predict_proba(iris[0]), classifier.predict_proba(iris[0]))
    assert_array_equal(classifier.model_.classes, classifier.classes_)


@pytest.mark.slow
def test_inside_other_estimators(iris):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [1e-3, 10]}, n_jobs=2).fit(*iris)
    assert search.best_params_ == {"logisticregression__C": 10}
    assert CalibratedClassifierCV(SoftmaxClassifier()).fit(*iris).score(*iris) > 0.85
    X, y = (part[:101] for part in iris)  # some bags lack the last class, which has one row
    bag = BaggingClassifier(LogisticRegression(), random_state=0).fit(X, y)
    assert bag.predict_proba(X).shape == (101, 3)
    assert bag.score(X, y) > 0.98


@pytest.mark.parametrize("kind", [*SINGLE_FITS, LogisticRegressionCV])
@pytest.mark.parametrize("K", [2, 3])
def test_the_documented_onnx_export(kind, K):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    page = (ROOT / "docs/scikit-learn.md").read_text("utf-8")
    exec(
        re.search(r"```py\n(.*?)```", page, re.DOTALL)[1],
        {"LogisticRegression": kind},
    )
    X, y = make_data(K=K)
    model, rows = make_pipeline(StandardScaler(), kind()).fit(X, y), X.astype(np.float32)
    exported = skl2onnx.to_onnx(model, rows, options={"zipmap": False}).SerializeToString()
    labels, probabilities = runtime.InferenceSession(exported).run(None, {"X": rows})
    assert_array_equal(labels, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("kind", [*SINGLE_FITS, LogisticRegressionCV])
def test_eli5_explains_the_coefficients(kind):
    eli5, (X, y) = pytest.importorskip("eli5"), make_data(K=2)
    model = kind().fit(X, y)
    weights = eli5.explain_weights_df(model).set_index("feature")["weight"]
    assert_allclose(weights[["x0", "x1", "x2", "x3"]], model.coef_[0])
    assert eli5.explain_prediction(model, X[0]).error is None


def test_a_c_of_zero_is_refused(iris):
    with pytest.raises(ValueError, match="Cs must all be above 0"):
        LogisticRegressionCV(Cs=[1, 0]).fit(*iris)


@pytest.mark.slow
@pytest.mark.parametrize("n_levels", [[1500, 300], [4500, 600]])
def test_a_search_on_two_classes_with_large_factors_gives_no_warning(n_levels):
    table, y = make_factor_table(12_000, n_levels, 2)
    X = as_sparse(table)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = LogisticRegressionCV(cv=2, scoring="neg_log_loss").fit(X, y)
    assert not [str(w.message) for w in caught if not issubclass(w.category, FutureWarning)]
    residuals = y - model.predict_proba(X)[:, 1]
    assert_allclose(X.T @ residuals, model.coef_[0] / model.C_, atol=1e-3)


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg", "liblinear"])
@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_the_tags_do_not_depend_on_the_solver(kind, solver):
    tags = get_tags(kind(solver=solver))
    assert not tags.array_api_support
    assert tags.classifier_tags.multi_class
    assert tags.input_tags.sparse


def deprecations(estimator):
    """Return the warnings of a fit that speak of `liblinear` or `dual`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(*make_data(K=2))
    messages = {str(w.message) for w in caught if w.category is FutureWarning}
    return {message for message in messages if re.search("'(liblinear|dual)' was", message)}


@pytest.mark.parametrize(
    "options", [{}, {"solver": "liblinear"}, {"dual": False}, {"solver": "liblinear", "dual": True}]
)
@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.filterwarnings("ignore:Liblinear failed")
def test_liblinear_and_dual_are_deprecated_just_where_scikit_learn_says_so(kind, options):
    expected = deprecations(getattr(linear_model, kind.__name__)(**options))
    assert len(expected) == (len(options) if HAS_ALPHA else 0)  # both came with 1.10
    assert deprecations(kind(**options)) == expected


@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_dual_is_not_refused_for_any_solver(kind):
    X, y = make_data()
    assert_array_equal(kind(dual=True).fit(X, y).coef_, kind().fit(X, y).coef_)


@pytest.mark.parametrize("kind", SINGLE_FITS)
@pytest.mark.parametrize("n_classes", [15, 16])
@pytest.mark.parametrize("names", [np.arange(16), np.array(list("abcdefghijklmnop"), object)])
def test_labels_get_scikit_learns_warnings(kind, n_classes, names):
    """It suspects a regression once there is more than a class for every two rows."""
    X, _ = make_data(30, 2, 2)
    messages = []
    for estimator in linear_model.LogisticRegression(), kind():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            estimator.fit(X, names[np.arange(30) % n_classes])
        messages.append({str(each.message) for each in caught if each.category is UserWarning})
    assert messages[0] == messages[1]
