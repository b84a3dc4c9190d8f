"""Results of every public class, for a release to store together with the numbers that it gave.

With that release first on the path: python tests/releases.py tests/data/release-0.3.0.pickle.gz
For each case the file holds its pickle, fresh and after use, its numbers, and any model file.
"""

import datetime
import gzip
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression, LogisticRegressionCV, SoftmaxClassifier

ROW = np.arange(150)  # no random generator, whose stream could change
PEOPLE = pd.DataFrame(
    {
        "age": 20.5 + ROW * 37 % 53,
        "city": np.array(["Lima", "Oslo", "Pune"], object)[ROW * ROW % 7 % 3],
        "member": ROW % 5 < 2,
        "size": pd.Categorical.from_codes(ROW % 13 % 3, ["S", "M", "L"], ordered=True),
        "net pay": 100 + 30 * np.sin(ROW),
        "wave": 1 + ROW % 4,
    }
)
Y = np.array(["bus", "car", "walk"])[(ROW**3 % 101 + ROW * 37 % 53) // 13 % 3]
NUMBERS = PEOPLE[["age", "net pay"]].to_numpy()
WIDE = sparse.csr_array((1.0 + ROW % 3, (ROW, ROW % 20 * 300)), shape=(150, 6000))
OFFSET = np.outer(np.cos(ROW), [0, 1, 2])
DATES = np.array([datetime.date(2020, 1, 1 + k) for k in ROW % 3])
COUNTS = pd.DataFrame({"no": 1 + ROW % 4, "yes": ROW % 7})
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0)
GAPPY = PEOPLE.assign(age=PEOPLE["age"].mask(ROW % 9 == 0))
DESIGN = {"sampling_weight": (ROW % 6) * 10.0, "strata": ROW % 3, "cluster": ROW % 39}
SPLINES = "member * bs(age, df=4) + C(city, Treatment('Oslo')) + scale(`net pay`)"
CODINGS = "C(wave, Sum) + city:log(age) + I(size >= 'M') + poly(age, 2) + Q('net pay')"
COMPUTED = "C(wave % 2) + cr(`net pay`, df=3, constraints='center') + C(member) + center(age)"

# Each case is the X that it predicts from, and how it is made from that.
MODELS = {
    "model": (PEOPLE, lambda X: sn.fit(X, Y)),
    "lasso": (PEOPLE, lambda X: sn.fit(X, Y, l1_ratio=1, penalty=8)),
    "wide": (WIDE, lambda X: sn.fit(X, Y, l1_ratio=0.5)),
    "offset": (NUMBERS, lambda X: sn.fit(X, Y, offset=OFFSET, feature_names=["a", "b"])),
    "dates": (NUMBERS, lambda X: sn.fit(X, DATES)),
    "counts": (PEOPLE, lambda X: sn.fit(X, COUNTS)),
    "gaps": (GAPPY, lambda X: sn.fit(X, Y, missing="impute", standardize=True)),
}
OTHERS = {
    "path": (PEOPLE, lambda X: sn.fit_path(X, Y, l1_ratio=1, n_penalties=4)),
    "wide path": (WIDE, lambda X: sn.fit_path(X, Y, l1_ratio=1, n_penalties=3)),
    "cv": (PEOPLE, lambda X: sn.fit_cv(X, Y, n_penalties=4)),
    "cv by error": (
        PEOPLE,
        lambda X: sn.fit_cv(X, Y, n_penalties=4, measure="error", class_weight="balanced"),
    ),
    "LogisticRegression": (NUMBERS, lambda X: LogisticRegression().fit(X, Y)),
    "LogisticRegressionCV": (NUMBERS, lambda X: LogisticRegressionCV(Cs=3).fit(X, Y)),
    "SoftmaxClassifier": (NUMBERS, lambda X: SoftmaxClassifier(l1_ratio=0.5).fit(X, Y)),
    "SoftmaxClassifier on a table": (
        GAPPY,
        lambda X: SoftmaxClassifier(standardize=True, missing="impute", unseen="ignore").fit(X, Y),
    ),
    "formula's model": (PEOPLE, lambda X: sn.infer(X, Y, formula=SPLINES).model),
}
STUDIES = {
    "table": (PEOPLE, lambda X: sn.infer(X, Y, baseline="car", n_threads=1)),
    "robust": (NUMBERS, lambda X: sn.infer(X, Y, cov="robust", sample_weight=ROW % 3)),
    "frequencies": (NUMBERS, lambda X: sn.infer(X, COUNTS)),
    "shares": (NUMBERS, lambda X: sn.infer(X, SHARES, cov="robust")),
    "cluster": (PEOPLE, lambda X: sn.infer(X, Y, cluster=ROW % 30)),
    "design": (PEOPLE, lambda X: sn.infer(X, Y, **DESIGN)),
    "subset": (PEOPLE, lambda X: sn.infer(GAPPY, Y, subset=ROW > 20, missing="drop", **DESIGN)),
    "firth": (PEOPLE[["age", "city"]], lambda X: sn.infer(X, Y, firth=True)),
    "sparse": (
        PEOPLE[["age"]].assign(site=pd.Categorical(ROW % 22)),
        lambda X: sn.infer(X, Y, firth=True),
    ),
    "known scores": (NUMBERS, lambda X: sn.infer(X, Y, offset=OFFSET)),
    "powers": (np.power.outer(1990.0 + ROW % 21, [1, 2, 3]), lambda X: sn.infer(X, Y)),
    "splines": (PEOPLE, lambda X: sn.infer(X, Y, formula=SPLINES)),
    "codings": (PEOPLE, lambda X: sn.infer(X, Y, formula=CODINGS, firth=True)),
    "computed": (PEOPLE, lambda X: sn.infer(X, Y, formula=COMPUTED, subset=ROW % 10 > 0)),
    "exp10": (PEOPLE, lambda X: sn.infer(X, Y, formula="exp10(age / 50) + C(wave.astype(str))")),
    "formula design": (PEOPLE, lambda X: sn.infer(X, Y, formula="city * age", **DESIGN)),
}
CASES = MODELS | OTHERS | STUDIES


def numbers_of(result, name):
    """What a user can read of a result, as arrays, lists and text."""
    X = CASES[name][0]
    offset = {"offset": OFFSET} if name in ("offset", "known scores") else {}
    if isinstance(result, sn.Model):
        return {
            "coef": result.coef[:, ::300] if name.startswith("wide") else result.coef,
            "probabilities": result.predict_proba(X, **offset)[:9],
            "ending": np.array([result.objective, result.gap, result.n_iter, result.converged]),
            "names": [result.classes.tolist(), result.feature_names[:20], result.selected],
        }
    if isinstance(result, sn.Path):
        last = numbers_of(result.models[-1], name)
        return last | {"path": result.table().reset_index().to_numpy(float)}
    if isinstance(result, sn.CrossValidation):
        return numbers_of(result.model, name) | {
            "scores": result.scores.reset_index().to_numpy(),
            "best": result.best.to_numpy(float),
            "held out": result.held_out[:9],
            "path": result.path.table().reset_index().to_numpy(float),
            "printed": repr(result),
        }
    if isinstance(result, sn.Inference):
        return numbers_of(result.model, name) | {
            "table": result.table().to_numpy(),
            "index": result.table().index.tolist(),
            "limits": np.array(result.predict_interval(X, **offset))[:, :9],
            "figures": np.array([result.n_obs, result.loglik, result.bic, *result.lr_test]),
            "tests": result.test_terms().to_numpy(float),
            "effects": result.marginal_effects()["effect"].to_numpy(),
            "shares": result.predictions()["probability"].to_numpy(),
        }
    return {"coef": result.coef_, "probabilities": result.predict_proba(X)[:9]}


def file_of(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return Path(folder, "model").read_bytes()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stored = {}
    for name, (X, make) in CASES.items():
        result = make(X)
        fresh, numbers = pickle.dumps(result), numbers_of(result, name)
        stored[name] = {"fresh": fresh, "used": pickle.dumps(result), "numbers": numbers}
        if name in MODELS:
            stored[name]["file"] = file_of(result)
    with gzip.open(sys.argv[1], "wb") as file:
        pickle.dump(stored, file)
