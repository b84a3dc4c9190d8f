"""The objective that `fit` documents, in long double. theta is (terms, classes)."""

from functools import cached_property

import numpy as np
from scipy import sparse

LONG = np.longdouble
ROUNDING = 4 * np.finfo(float).eps  # a few float64 operations stand behind each coefficient


class Objective:
    def __init__(self, problem):
        X, y, option = problem.X, problem.y, problem.options.get
        n, d = X.shape
        targets = y if y.ndim == 2 else np.eye(y.max() + 1)[y]
        self.targets = targets.astype(LONG) * option("sample_weight", np.ones(n))[:, None]
        self.weights = self.targets.sum(axis=1, keepdims=True)
        self.has_intercept, self.is_grouped = option("fit_intercept", True), option("grouped")

        ones = np.ones((n, int(self.has_intercept)))
        if sparse.issparse(X) and n * d > 1e5:
            self.X = sparse.hstack([X, ones], format="csr", dtype=float)
        else:
            self.X = np.hstack([X.toarray() if sparse.issparse(X) else X, ones])
        self.long_X, self.abs_X = self.X.astype(LONG), abs(self.X)
        self.rounding = ROUNDING  # of X's values and the coefficients
        self.shape = self.X.shape[1], targets.shape[1]

        deviation, ratio = LONG(1), LONG(option("l1_ratio", 0))
        if option("standardize"):
            columns = (X.toarray() if sparse.issparse(X) else X).astype(LONG)
            share = self.weights[:, 0] / self.weights.sum()
            columns -= columns[share.argmax()].copy()
            deviation = np.sqrt(share @ (columns - share @ columns) ** 2)
        strength = LONG(option("penalty", 1)) * option("penalty_factor", np.ones(d)).astype(LONG)
        self.ridge, self.lasso = np.zeros((2, self.shape[0], 1), LONG)
        self.ridge[:d, 0] = strength * (1 - ratio) * deviation**2
        self.lasso[:d, 0] = strength * ratio * deviation
        self.is_free = (self.ridge + self.lasso)[:, 0] == 0

    def theta_of(self, model):
        return np.vstack([model.coef.T] + [model.intercept] * self.has_intercept).astype(LONG)

    def sizes(self, theta):
        """What the lasso multiplies."""
        return np.sqrt((theta**2).sum(axis=1, keepdims=True)) if self.is_grouped else abs(theta)


class Point:
    """The objective at one theta. No probability is ever subtracted from 1."""

    def __init__(self, objective, theta):
        self.objective, self.theta = objective, theta
        scores = objective.long_X.dot(theta)
        self.top = top = np.arange(len(scores)), scores.argmax(axis=1)
        scores -= scores[top][:, None]
        odds = np.exp(np.maximum(scores, -600))  # float64 can hold it
        odds[top] = 0
        others = odds.sum(axis=1, keepdims=True)
        self.P = odds / (1 + others)
        self.residual = objective.weights * self.P - objective.targets
        self.residual[top] = 0
        self.residual[top] = -self.residual.sum(axis=1)
        self.P[top] = 1 / (1 + others[:, 0])

        self.scores, self.sizes = scores, objective.sizes(theta)
        loss = (objective.targets * (np.log1p(others) - scores)).sum()
        self.smooth = loss + (objective.ridge * theta**2).sum() / 2
        self.value = self.smooth + (objective.lasso * self.sizes).sum()

    @cached_property
    def loss_gradient(self):
        return self.objective.long_X.T.dot(self.residual)

    @cached_property
    def _moves(self):
        """How far each score's distance from its row's top moves when theta is rounded."""
        error = self.objective.rounding * (self.objective.abs_X @ abs(self.theta).astype(float))
        moves = error + error[self.top][:, None]
        moves[self.top] = 0
        return moves

    def noise(self):
        """The error to expect of the value, were it computed in float64."""
        return (abs(self.residual) * self._moves).sum() + self._second_order()

    def ceiling(self):
        """The most that the value can be, once the coefficients and X are rounded to float64.

        X counts too: columns that differ only by their last bits are one column.
        """
        return self.value + self.noise()

    def _second_order(self):
        """A score that moves by m costs at most weight * P * (exp(m) - 1 - m) beyond its slope."""
        moved = np.exp(np.minimum(self.scores.astype(float) + self._moves, 300))
        beyond = self.objective.weights * moved * np.minimum(self._moves, 1) ** 2
        return beyond.sum() + 4 * ROUNDING * self.value
