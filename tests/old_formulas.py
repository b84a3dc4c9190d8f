"""Formulas for release 0.2.0 to pickle. It stored formulaic's own objects, which are converted.

With that release first on the path:

    python tests/old_formulas.py tests/data/formulas-0.2.0.pickle.gz
"""

import gzip
import pickle
import sys

from old_inference import make_people

import softmax_numba as sn

FORMULAS = [
    "city:C(wave)",
    "member:bs(age, df=4, include_intercept=True)",
    "C(city, [[1, 0], [0, 1], [-1, -2]]) + C(wave, contr.poly)",
    "C(city, Sum):age + 2:member",
    "C(wave) + wave:age",
    "bs(scale(age), df=4) + I(center(`net pay`) * center(wave))",
    "scale(poly(age, 2)) + scale(age * (city == 'Oslo'))",
    "exp10(age / 50) + C(wave.astype(str))",
    "hashed(age, levels=3, spans_intercept=True)",
]

if __name__ == "__main__":
    people, y = make_people()
    stored = {}
    for formula in FORMULAS:
        result = sn.infer(people, y, formula=formula, firth=True)
        stored[formula] = {
            "result": pickle.dumps(result),
            "model": pickle.dumps(result.model),
            "probabilities": result.model.predict_proba(people[:30]),
        }
    with gzip.open(sys.argv[1], "wb") as file:
        pickle.dump(stored, file)
