"""All that a model is, and the forms of it that leave out coefficients of zero."""

from typing import NamedTuple

import numpy as np

from ..inputs.schema import Schema
from ..types import Array

# Zero coefficients cost less than picking X's columns, until they are this many times the others.
_MOST_PADDING = 8
_ALWAYS_FULL = 256  # features; so few are never worth compacting


class State(NamedTuple):
    """A model's coefficients, how it reads X, and how its fit ended."""

    theta: Array  # (features + 1, classes) in the user's units, with the intercepts last
    classes: Array
    schema: Schema
    objective: float
    converged: bool
    n_iter: int
    gap: float = np.nan
    # The sorted features that theta has rows for, the rest being zero. None means all of them.
    features: Array | None = None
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
        theta[self.features] = self.theta[:-1]
        theta[-1] = self.theta[-1]
        return theta

    def expanded(self) -> "State":
        """The state with a row of theta for every feature."""
        return self._replace(theta=self.full_theta(), features=None)

    def compacted(self) -> "State":
        """The state with only its nonzero features if those are very few, or else with all."""
        if self.schema.n_features <= _ALWAYS_FULL:
            return self.expanded()
        features = self.nonzero
        if self.schema.n_features <= _MOST_PADDING * (len(features) + 1):
            return self.expanded()
        return self._replace(theta=self._nonzero_theta(), features=features)

    def _nonzero_theta(self) -> Array:
        """theta's rows for the `nonzero` features, and the intercepts."""
        is_nonzero = self.theta[:-1].any(axis=1)
        return self.theta[np.append(is_nonzero, True)]

    def narrowed(self) -> "State":
        """The state of a model fitted on the selected columns alone, if those have names."""
        schema = self.schema
        if schema.columns is None or schema.has_formula:
            return self
        features = self.nonzero
        is_selected = np.zeros(len(schema.columns), bool)
        is_selected[schema.columns_of(features)] = True
        if is_selected.all():
            return self
        is_feature_kept = is_selected[schema.columns_of(np.arange(schema.n_features))]
        new_positions = is_feature_kept.cumsum() - 1
        return self._replace(
            theta=self._nonzero_theta(),
            schema=schema.of_columns(is_selected),
            features=new_positions[features],
        )
