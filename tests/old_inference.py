"""Results of `infer`, for a release to pickle together with the numbers that it gave.

With that release first on the path: python tests/old_inference.py tests/inference-v3.pickle.gz
"""

import gzip
import pickle
import sys

import numpy as np
import pandas as pd

import softmax_numba as sn

FORMULAS = [
    "member * bs(age, df=4) + C(city, Treatment('Oslo')) + scale(`net pay`)",
    "C(wave, Sum) + city:log(age) + I(member + owner) + poly(age, 2) + Q('net pay')",
    "C(age // 25) + cr(`net pay`, df=3, constraints='center') + C(member)",
]


def make_people(n=150):
    """No random generator, whose stream could change."""
    row = np.arange(n)
    table = pd.DataFrame(
        {
            "age": 20.5 + row * 37 % 53,
            "city": np.array(["Lima", "Oslo", "Pune"])[row * row % 7 % 3],
            "member": row % 5 < 2,
            "owner": row % 11 < 4,
            "net pay": 100 + 30 * np.sin(row),
            "wave": 1 + row % 4,
        }
    )
    return table, np.array(["bus", "car", "walk"])[(row**3 % 101 + row * 37 % 53) // 13 % 3]


def make_cases():
    """X and the options. The first release has only the first five."""
    table, y = make_people()
    row, numbers = np.arange(len(y)), table[["age", "net pay"]].to_numpy()
    design = {"sampling_weight": (row % 6) * 10.0, "strata": row % 3, "cluster": row % 39}
    cases = {
        "table": (table, {"baseline": "car"}),
        "robust": (numbers, {"cov": "robust", "sample_weight": row % 3}),
        "cluster": (table, {"cluster": row % 30}),
        "firth": (table[["age", "city"]], {"firth": True}),
        "sparse": (table[["age"]].assign(site=pd.Categorical(row % 22)), {"firth": True}),
        "design": (table, design),
        "offset": (numbers, {"offset": np.outer(np.cos(row), [0, 1, 2])}),
        "powers": (np.power.outer(1990.0 + row % 21, [1, 2, 3]), {"firth": True}),
        "formula design": (table, design | {"formula": "city * age"}),
    }
    return y, cases | {formula: (table, {"formula": formula}) for formula in FORMULAS}


def numbers_of(result, X, options):
    offset = {"offset": options["offset"]} if "offset" in options else {}
    return {
        "table": result.table().iloc[:, :6].to_numpy(),
        "index": result.table().index.tolist(),
        "tests": result.test_terms().to_numpy(float),
        "effects": result.marginal_effects().iloc[:, :2].to_numpy(),
        "figures": np.array([result.n_obs, result.loglik, result.bic, *result.lr_test]),
        "probabilities": result.model.predict_proba(X, **offset)[:9],
        "limits": np.array(result.predict_interval(X, **offset))[:, :9],
    }


if __name__ == "__main__":
    (y, cases), stored = make_cases(), {}
    for name, (X, options) in list(cases.items())[: None if hasattr(sn, "__version__") else 5]:
        result = sn.infer(X, y, **options)
        fresh, numbers = pickle.dumps(result), numbers_of(result, X, options)
        stored[name] = fresh, pickle.dumps(result), numbers  # the second has filled its caches
    with gzip.open(sys.argv[1], "wb") as file:
        pickle.dump(stored, file)
