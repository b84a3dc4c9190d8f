"""All that a model is."""

from typing import NamedTuple

import numpy as np

from ..inputs.schema import Schema
from ..types import Array

# Zero coefficients cost less than picking X's columns, until they are this many times the others.
_MOST_PADDING, _FEW_FEATURES = 8, 32


class State(NamedTuple):
    """A model's coefficients, how it reads X, and how its fit ended."""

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
    def nonzero(self) -> Array:
        """The positions of the features with a coefficient for any class."""
        rows = np.flatnonzero(self.theta[:-1].any(axis=1))
        return rows if self.features is None else self.features[rows]

    @property
    def n_nonzero(self) -> int:
        return len(self.nonzero)

    def full_theta(self) -> Array:
        """theta with a row for every feature."""
        if self.features is None:
            return self.theta
        theta = np.zeros((self.schema.n_features + 1, len(self.classes)))
        theta[self.features], theta[-1] = self.theta[:-1], self.theta[-1]
        return theta

    def expanded(self) -> "State":
        """The state with a row of theta for every feature."""
        return self._replace(theta=self.full_theta(), features=None)

    def compacted(self) -> "State":
        """The state with only its nonzero features if those are very few, or else with all."""
        if self.schema.n_features <= _MOST_PADDING * _FEW_FEATURES:
            return self.expanded()
        features = self.nonzero
        if self.schema.n_features <= _MOST_PADDING * (len(features) + 1):
            return self.expanded()
        return self._replace(theta=self._nonzero_theta(), features=features)

    def _nonzero_theta(self) -> Array:
        return self.theta[np.append(self.theta[:-1].any(axis=1), True)]

    def narrowed(self) -> "State":
        """The state of a model fitted on the selected columns alone, if those have names."""
        columns, features = self.schema.columns, self.nonzero
        if columns is None or self.schema.has_formula:
            return self
        is_kept = np.bincount(self.schema.columns_of(features), minlength=len(columns)) > 0
        if is_kept.all():
            return self
        places = is_kept[self.schema.columns_of(np.arange(self.schema.n_features))].cumsum() - 1
        schema = self.schema.of_columns(is_kept)
        return self._replace(theta=self._nonzero_theta(), schema=schema, features=places[features])
