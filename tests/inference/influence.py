"""Averages and their errors by the manual's influence formula, in plain loops."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax


class Mean(NamedTuple):
    value: np.ndarray  # for each class
    by_row: np.ndarray  # (rows, classes): how one unit of a row's weight moves it directly
    jacobian: np.ndarray  # (classes, coefficients)

    def __sub__(self, other):
        return Mean(*map(np.subtract, self, other))

    def log(self):
        return Mean(
            np.log(self.value), self.by_row / self.value, self.jacobian / self.value[:, None]
        )


class Loops:
    """`terms` is the model matrix, intercept first. `options` are those that `infer` was given."""

    def __init__(self, result, terms, y, options):
        self.result = result
        self.options = {name: np.asarray(value) for name, value in options.items()}
        weights = options.get("sampling_weight", options.get("sample_weight", np.ones(len(y))))
        self.weights = np.asarray(weights, float)
        self.coef = result.table()["coef"].to_numpy()
        p = softmax(terms @ self.by_class(self.coef).T + options.get("offset", 0), axis=1)[:, 1:]
        residuals = pd.get_dummies(y).to_numpy()[:, 1:] - p
        scores = np.einsum("ik,ij->ikj", residuals, terms).reshape(len(y), -1)
        spreads = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
        information = np.einsum("i,ikc,ij,il->kjcl", self.weights, spreads, terms, terms)
        self.inverse = np.linalg.inv(information.reshape(len(self.coef), -1))
        self.on_coef = scores @ self.inverse

    def by_class(self, flat):
        others = flat.reshape(len(self.result.model.classes) - 1, -1)
        return np.vstack([0 * others[0], others])

    def mean(self, values_of, is_member=True):
        """`values_of` turns (classes, terms) coefficients into (rows, classes) values."""
        shares = self.weights * np.asarray(is_member)
        total = shares.sum()

        def average(flat):
            return shares @ values_of(self.by_class(flat)) / total

        steps = 1e-4 * self.result.table()["se"].to_numpy()
        changes = [average(self.coef + h) - average(self.coef - h) for h in np.diag(steps)]
        value = average(self.coef)
        deviations = values_of(self.by_class(self.coef)) - value
        by_row = (shares > 0)[:, None] * deviations / total
        return Mean(value, by_row, np.array(changes).T / (2 * steps))

    def with_errors(self, mean, has_groups=False):
        """Return the values and their standard errors."""
        options = self.options
        is_sampled = bool(options.keys() & {"cluster", "strata", "sampling_weight"})
        by_row = mean.by_row if is_sampled or has_groups else 0 * mean.by_row
        influence = by_row + self.on_coef @ mean.jacobian.T
        if is_sampled:
            n_rows = len(influence)
            keys = [options.get("strata", np.zeros(n_rows)), options.get("cluster", range(n_rows))]
            rows = pd.DataFrame(self.weights[:, None] * influence)
            units = rows.groupby([np.asarray(key) for key in keys]).sum()
            variances = sum(len(totals) * totals.var() for _, totals in units.groupby(level=0))
        elif options.get("cov") == "robust":
            variances = self.weights @ influence**2
        else:
            variances = self.weights @ by_row**2
            variances += np.diag(mean.jacobian @ self.inverse @ mean.jacobian.T)
        return mean.value, np.sqrt(variances)
