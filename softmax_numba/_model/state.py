"""All that a model is."""

from typing import NamedTuple

import numpy as np

from .._inputs.schema import Schema
from .._types import Array

# Zero coefficients cost less than picking X's columns, until they are this many times the others.
_MOST_PADDING, _FEW_FEATURES = 8, 32


class State(NamedTuple):
    """Fields are only ever added at the end: the first release's pickles give the first six."""

    theta: Array  # (features + 1, K) in the user's units, with the intercepts last
    classes: Array
    schema: Schema
    objective: float
    converged: bool
    n_iter: int
    gap: float = np.nan
    features: Array | None = None  # sorted positions of theta's rows, the rest being zero; or all
    needs_offset: bool = False

    @property
    def n_nonzero(self) -> int:
        """The number of features with a coefficient for any class."""
        return int(np.count_nonzero(self.theta[:-1].any(axis=1)))

    def full_theta(self) -> Array:
        """theta with a row for every feature."""
        if self.features is None:
            return self.theta
        theta = np.zeros((self.schema.n_features + 1, len(self.classes)))
        theta[self.features], theta[-1] = self.theta[:-1], self.theta[-1]
        return theta

    def padded(self) -> "State":
        """The state with every feature, unless nearly all of them would be zeros."""
        if self.schema.n_features > _MOST_PADDING * max(len(self.theta), _FEW_FEATURES):
            return self
        return self._replace(theta=self.full_theta(), features=None)
