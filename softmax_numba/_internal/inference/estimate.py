"""A finished fit with its covariance and its training rows: all that an `Inference` rests on."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from ..jit.threads import cached_property, interruptibly
from ..results.state import State
from ..rows.basis import Basis
from ..rows.rows import Data
from ..solver.objective import Objective
from ..types import Array
from .estimated_columns import EstimatedColumns
from .given_rows import GivenRows
from .likelihood import Conditioned, condition, unpenalised_loss
from .variables import VariableTable
from .variance.blind_spots import BlindSpots, find_blind_spots
from .variance.covariance import invert, multiply
from .variance.sampling_design import Sampling
from .variance.shares import Shares

Errors: TypeAlias = Literal["model-based", "robust (HC0)", "cluster-robust", "design-based"]


@dataclass(kw_only=True, eq=False, repr=False)
class Estimate:
    """The maximum of the likelihood, or of Firth's. fit_study.py makes it.

    There are three sets of terms, each with the intercept last:

        the estimated columns of X     have the coefficients  units @ theta
        those standardised by `basis`                         mixing @ theta
        well-conditioned mixes of those                       theta

    stored/estimate.py turns every field into plain data and back.
    """

    # The data.
    classes: Array
    columns: EstimatedColumns
    data: Data  # the used rows of the estimated columns
    table: VariableTable | None  # a formula's variables in those rows
    spare_columns: dict[Any, Any] | None  # X's others, for `over`; None after pickling
    given_rows: GivenRows | None
    left_out: dict[str, int]  # the number of rows, by reason
    sampling: Sampling | None
    shares: Shares | None  # if y has them, and the errors are robust or clustered
    total_weight: float
    has_offset: bool
    has_frequencies: bool  # whether `sample_weight` was given

    # The terms.
    basis: Basis
    mixing: Array

    # The fit.
    firth: bool
    is_separated: bool  # which only Firth's method survives
    theta: Array  # (terms, classes)
    least_objective: float
    converged: bool
    n_iter: int
    gap: float
    loglik: float
    loglik_null: float

    # Its uncertainty.
    covariance: Array  # of theta: [class, term, class, term]
    errors: Errors
    df: float  # of t statistics; infinite for the normal distribution
    tests_by_ratio: bool  # whether terms are tested by likelihood ratios, or else by Wald's test
    likelihood_ratios: dict[tuple[int, ...], float]  # those found so far, by the terms dropped

    @property
    def is_survey(self) -> bool:
        return self.errors == "design-based"

    @property
    def is_model_based(self) -> bool:
        return self.errors == "model-based"

    @cached_property
    def units(self) -> Array:
        """The matrix that turns theta into the coefficients of X's columns."""
        return self.basis.to_user_units(self.mixing)

    @cached_property
    def loss(self) -> Objective:
        """The negative log-likelihood, on the terms of `basis`."""
        return replace(unpenalised_loss(self.data, len(self.classes)), basis=self.basis)

    @cached_property
    def conditioned(self) -> Conditioned:
        """The loss on well-conditioned terms. After unpickling, they may not be theta's own."""
        return condition(self.loss)

    @cached_property
    def from_conditioned(self) -> Array:
        """The matrix that turns a theta of `conditioned` into ours."""
        return np.linalg.solve(self.mixing, self.conditioned.mixing)

    @cached_property
    def blind_spots(self) -> BlindSpots | None:
        """What the sandwich cannot see, if its units are clusters or rows of shares."""
        units = self.sampling or self.shares
        if units is None:
            return None
        theta = np.linalg.solve(self.from_conditioned, self.theta)
        found = find_blind_spots(self.conditioned.loss, theta, self.covariance, units)
        return found._replace(whiten=self.from_conditioned @ found.whiten)

    @cached_property
    def inverse_information(self) -> Array:
        """H^-1, with a row and a column for each entry of theta."""
        to_theta = self.from_conditioned
        hessian = self.conditioned.loss.hessian(np.linalg.solve(to_theta, self.theta))
        blocks = to_theta @ invert(hessian).matrix.transpose(0, 2, 1, 3) @ to_theta.T
        return blocks.transpose(0, 2, 1, 3).reshape(self.theta.size, -1)

    def formula(self) -> tuple[Any, VariableTable]:
        """Return a formula's schema, and its variables in the training rows."""
        assert self.table is not None
        return self.columns.schema, self.table

    def coefficients(self, baseline: int) -> Array:
        """Return those of X's columns and the intercept, (terms, classes), against the baseline."""
        return self.units @ (self.theta - self.theta[:, [baseline]])

    def model_state(self, baseline: int) -> State:
        """Return an ordinary model's state, with zeros for the baseline and reference levels."""
        schema = self.columns.schema
        theta = np.zeros((schema.n_features + 1, len(self.classes)))
        theta[np.append(self.columns.features, -1)] = self.coefficients(baseline)
        return State(
            theta=theta,
            classes=self.classes.copy(),
            schema=schema,
            objective=-self.loglik,
            converged=self.converged,
            n_iter=self.n_iter,
            gap=self.gap,
            needs_offset=self.has_offset,
        )

    def against_baseline(
        self, mixes: Array, classes: list[int], baseline: int
    ) -> tuple[Array, Array]:
        """Return mixes @ theta for each of these classes less the baseline, and its covariance."""
        values = (mixes @ (self.theta[:, classes] - self.theta[:, [baseline]])).T.ravel()
        by_class_pair = self.covariance.transpose(0, 2, 1, 3)
        for axis in (0, 1):
            by_class_pair = by_class_pair.take(classes, axis) - by_class_pair.take([baseline], axis)
        mixed = interruptibly(lambda: mixes @ by_class_pair @ mixes.T)
        covariance = mixed.transpose(0, 2, 1, 3).reshape(len(values), len(values))
        return values, (covariance + covariance.T) / 2

    def by_theta(self, derivatives: Array, units: Array) -> Array:
        """Turn derivatives by `units @ theta`, along the last axis, into rows of those by theta."""
        return multiply(derivatives.reshape(-1, len(units)), units).reshape(-1, self.theta.size)

    def known(self, variances: Array, jacobian: Array) -> Array:
        """Return the variances, with NaN for those that the sandwich cannot estimate.

        `jacobian` is by theta: (estimates, classes, terms).
        """
        blind = self.blind_spots
        if blind is None:
            return variances
        return blind.hide(variances, blind.are_in(jacobian) | blind.are_zero(jacobian, variances))

    def variances_of(self, jacobian: Array, units: Array) -> Array:
        """Return the delta method's J V J^T. J is by `units @ theta`, along the last axis."""
        J = self.by_theta(jacobian, units)
        V = self.covariance.reshape(self.theta.size, -1)
        return np.einsum("ij,ij->i", multiply(J, V), J).clip(0).reshape(jacobian.shape[:-1])
