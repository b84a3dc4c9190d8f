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


def by_delta_method(function, result):
    """`function` of the (classes, terms) coefficients, and its errors, by finite differences."""
    table = result.table()
    coef, steps = table["coef"].to_numpy(), 1e-4 * table["se"].to_numpy()

    def value(flat):
        others = flat.reshape(len(result.model.classes) - 1, -1)
        return function(np.vstack([0 * others[0], others]))

    jacobian = np.array([value(coef + h) - value(coef - h) for h in np.diag(steps)]).T / (2 * steps)
    return value(coef), np.sqrt(np.diag(jacobian @ result.covariance.to_numpy() @ jacobian.T))
