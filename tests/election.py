"""The 1996 American National Election Study, from statsmodels, with a made-up survey design."""

import numpy as np
import pandas as pd
from statsmodels.datasets import anes96

ELECTION = anes96.load_pandas().data
ELECTION = ELECTION.assign(
    party=pd.cut(ELECTION["PID"], [-1, 1, 4, 6], labels=["D", "I", "R"]),
    school=pd.cut(ELECTION["educ"], [0, 3, 5, 7], labels=["a", "b", "c"]),
    tv=np.where(ELECTION["TVnews"] > 3, "often", "seldom"),
    weight=1 + ELECTION.index % 7 * ELECTION["income"],
    stratum=ELECTION.index % 5,
    unit=ELECTION.index % 40 // 5,
)
DESIGN = {
    "sampling_weight": ELECTION["weight"],
    "strata": ELECTION["stratum"],
    "cluster": ELECTION["unit"],
}
ERRORS = {
    "model": {},
    "robust": {"cov": "robust"},
    "cluster": {"cluster": ELECTION.index % 40},
    "design": DESIGN,
}


def make_people(n=3000):
    """Columns with zeros, with many decades, and far from zero."""
    rng = np.random.default_rng(4)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 79, n) * 1.0,
            "smoker": rng.random(n) < 0.4,
            "visits": rng.poisson(1, n),
            "dose": 10 ** rng.uniform(-7, 5, n),
            "year": rng.integers(2013, 2021, n),
            "wave": rng.integers(1, 5, n),
            "a": rng.normal(50, 20, n),
            "b": rng.normal(5, 2, n),
        }
    )
    x = table.age / 40 - table.smoker + table.visits / 3 + np.log10(table.dose) / 9 + table.b / 4
    scores = np.outer(x - x.mean(), [0, 1, -1]) + rng.gumbel(size=(n, 3))
    return table.assign(y=scores.argmax(1))


def by_delta_method(function, result):
    """`function` of the (classes, terms) coefficients, and its errors, by finite differences."""
    table = result.table()
    coef, steps = table["coef"].to_numpy(), 1e-4 * table["se"].to_numpy()

    def value(flat):
        others = flat.reshape(len(result.model.classes) - 1, -1)
        return function(np.vstack([0 * others[0], others]))

    jacobian = np.array([value(coef + h) - value(coef - h) for h in np.diag(steps)]).T / (2 * steps)
    return value(coef), np.sqrt(np.diag(jacobian @ result.covariance.to_numpy() @ jacobian.T))
