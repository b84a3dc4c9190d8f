"""The fit, covariance and tests behind `infer`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc, fdtrc

from ...model import Model
from ..data.summary import merge, summarise
from ..errors import SeparationError, warn
from ..lazy import cached_property
from ..machine.threads import interruptibly
from ..model.state import State
from ..solver.driver import Outcome, solve
from ..solver.minimise import Report
from ..solver.objective import Objective
from ..solver.separation import Separation, find_separating_columns
from ..types import Array
from .conditioning import condition
from .covariance import independent_meat, invert, sampled_meat
from .firth import FirthObjective
from .layout import plan_layout
from .row_variance import Averaged, Influence, independent_sums, sampled_sums
from .study import Study

_TOL, _MAX_ITER = 1e-11, 1000
_QUICK = 1e7  # multiply-adds
_SINGULAR = 1e-12  # a covariance's least eigenvalue over its greatest, if it is only rounding error
_ADVICE = "Do not rely on the results. Drop near-duplicate columns or extreme rows."


class Estimate:
    """The maximum of the likelihood, or of Firth's.

    `theta` and `covariance` belong to the well-conditioned terms, and `mixing @ theta` to those of
    `basis`. stored/estimate.py turns it into plain data and back.
    """

    def __init__(self, study: Study, robust: bool, firth: bool, report: Report) -> None:
        problem = study.problem
        sampling = study.sampling
        self.has_offset = study.has_offset
        self.has_frequencies = study.has_frequencies
        self.table = study.table
        self.groups: dict[Any, Any] | None = study.groups  # None once a pickle has left them out
        self.given_rows = study.given_rows
        self.left_out = study.left_out
        self.classes, self.layout = problem.classes, plan_layout(problem)
        self.sampling, self.firth = sampling, firth
        self.df = sampling.df if sampling else np.inf
        whole = Objective.unpenalised(problem.data, problem.summary, True)
        # This copies the columns, so later changes to the user's X cannot reach the result.
        self._loss = whole.restricted(np.append(self.layout.sources, problem.schema.n_features))
        self.data, self.basis = self._loss.data, self._loss.basis
        self.weight = problem.summary.weight
        working, self.mixing = self._conditioned
        if not firth:  # before the fit, and on `whole`, which has the reference levels too
            self._refuse(find_separating_columns(whole), problem.schema.feature_names)
        identity = np.eye(len(self.mixing))
        objective = FirthObjective.of(working, working, identity) if firth else working
        outcome = self._solve(objective, working.start(), report)
        self.theta, self._least = outcome.theta, outcome.value
        self._ending = outcome.converged, outcome.n_iter, outcome.gap
        try:
            inverse = invert(working.hessian(self.theta))[0]
        except np.linalg.LinAlgError as error:
            raise SeparationError(
                "The classes are so nearly separated that rounding error hides the standard "
                "errors. Use firth=True, or use fit with a penalty."
            ) from error
        point = working.evaluate(self.theta)
        if not firth:  # a Newton step that is already paid for doubles the digits
            self.theta = self.theta - np.einsum("kjcl,lc->jk", inverse, point.gradient)
        self.loglik, self.loglik_null = -point.value, self._null_loglik()
        self.covariance, self.errors = inverse, "model-based"
        if sampling:
            self.covariance = self._sandwich(inverse, sampled_meat, sampling)
            self.errors = "cluster-robust" if sampling.strata is None else "design-based"
        elif robust:
            self.covariance, self.errors = self._sandwich(inverse, independent_meat), "robust (HC0)"
        self.units = self.basis.to_user_units(self.mixing)  # turns theta into coefficients
        self._ratios: dict[tuple[int, ...], float] = {}
        self.tests_by_ratio = self.errors == "model-based"
        if self.tests_by_ratio:  # found now, so that printing starts no fit
            self.likelihood_ratio(tuple(range(len(self.theta) - 1)))

    @property
    def is_survey(self) -> bool:
        return self.errors == "design-based"

    @cached_property
    def _loss(self) -> Objective:
        summary = self.data.total(summarise, len(self.classes), combine=merge)
        return replace(Objective.unpenalised(self.data, summary, True), basis=self.basis)

    @cached_property
    def _conditioned(self) -> tuple[Objective, Array]:
        try:
            return condition(self._loss, self.layout.names)
        except ValueError:
            if self.table is not None:  # a likely cause, with a better remedy
                self.formula()[0].require_full_cells(self.table)
            raise

    def _sandwich(self, inverse: Array, job: Callable[..., Array], *args: Any) -> Array:
        working, bread = self._conditioned[0], inverse.reshape(self.theta.size, -1)
        meat = working.data.total(job, working.basis, self.theta, *args)
        return interruptibly(lambda: bread @ meat @ bread).reshape(inverse.shape)

    def formula(self) -> tuple[Any, dict[Any, Array]]:
        """A formula's schema, and its variables' values."""
        return self.layout.schema, cast(dict[Any, Array], self.table)

    def model(self, baseline: int) -> Model:
        """An ordinary model, with zeros for the baseline class and the reference levels."""
        schema = self.layout.schema
        theta = np.zeros((schema.n_features + 1, len(self.classes)))
        relative = self.theta - self.theta[:, [baseline]]
        theta[np.append(self.layout.features, -1)] = self.units @ relative
        ending = -self.loglik, *self._ending
        return Model(
            State(theta, self.classes.copy(), schema, *ending, needs_offset=self.has_offset)
        )

    def compare(self, mixes: Array, classes: list[int], baseline: int) -> tuple[Array, Array]:
        """mixes @ theta for these classes less the baseline, by class, and its covariance."""
        values = (mixes @ (self.theta[:, classes] - self.theta[:, [baseline]])).T.ravel()
        blocks = self.covariance.transpose(0, 2, 1, 3)
        for axis in (0, 1):
            blocks = blocks.take(classes, axis) - blocks.take([baseline], axis)
        blocks = interruptibly(lambda: mixes @ blocks @ mixes.T)
        covariance = blocks.transpose(0, 2, 1, 3).reshape(len(values), len(values))
        return values, (covariance + covariance.T) / 2

    def variances_of(self, jacobian: Array, units: Array) -> Array:
        """The delta method, from derivatives by `units @ theta`: (values, K * terms)."""
        covariance = self.covariance.reshape(self.theta.size, -1)
        mixed = _by_theta(jacobian, units)
        return np.einsum("ij,ij->i", _times(mixed, covariance), mixed).clip(0)

    def row_variances_of(
        self, averaged: Averaged, mix: Any, jacobian: Array, units: Array
    ) -> Array:
        """What the draw of the rows adds to the variances of sums of means. See row_variance.py."""
        influence = Influence(averaged, mix, self.basis, self.mixing @ self.theta)
        # If the model is right, a row's score is uncorrelated with its values.
        with_scores = self.errors != "model-based"
        if self.sampling:
            variances, covariances = self.data.total(sampled_sums, influence, self.sampling)
        else:
            variances, covariances = self.data.total(independent_sums, influence, with_scores)
        if not with_scores:
            return variances
        through_coefficients = _times(_by_theta(jacobian, units), self._inverse_information)
        covariances = _by_theta(covariances, self.mixing)
        return variances + 2 * np.einsum("ij,ij->i", through_coefficients, covariances)

    @cached_property
    def _inverse_information(self) -> Array:
        """H^-1, with a row and a column for each entry of theta."""
        working, mixing = self._conditioned
        to_theta = np.linalg.solve(
            self.mixing, mixing
        )  # the identity, unless another release fitted
        inverse = invert(working.hessian(np.linalg.solve(to_theta, self.theta)))[0]
        blocks = to_theta @ inverse.transpose(0, 2, 1, 3) @ to_theta.T
        return blocks.transpose(0, 2, 1, 3).reshape(self.theta.size, -1)

    def test(
        self,
        terms: list[int],
        absent: list[int],
        classes: list[int],
        baseline: int,
        may_refit: bool,
    ) -> pd.Series:
        """That `terms` are zero for `classes`, in the model without the `absent` terms.

        It follows the errors: a likelihood ratio if those are model-based, or else Wald's.
        """
        df = len(terms) * len(classes)
        is_ratio = may_refit and self.tests_by_ratio and len(classes) == len(self.classes) - 1
        is_ratio &= len(self.theta) - 1 not in terms  # refits keep the intercept
        find = self.likelihood_ratio if is_ratio else partial(self._wald, classes, baseline)
        both, known = (find(tuple(sorted(j))) if j else 0.0 for j in (terms + absent, absent))
        chi2 = float(np.maximum(both - known, 0))
        test = {"chi2": chi2, "df": df, "p": chdtrc(df, chi2) if df else 1.0}
        if self.df < np.inf:
            # Korn and Graubard's adjustment allows for a covariance estimated from few units.
            spare = max(self.df - df + 1, 0)
            F = chi2 / max(df, 1) * spare / self.df
            test |= {"p": fdtrc(df, spare, F), "F": F, "df_denominator": spare}
        return pd.Series(test, name="LR" if is_ratio else "Wald")

    def _wald(self, classes: list[int], baseline: int, terms: tuple[int, ...]) -> float:
        # The same hypothesis in orthonormal rows: year, year^2 and year^3 are nearly one row.
        mixes = interruptibly(lambda: np.linalg.qr(self.units[list(terms)].T)[0].T)
        values, covariance = self.compare(mixes, classes, baseline)
        sizes, axes = interruptibly(lambda: np.linalg.eigh(covariance))
        if sizes[0] > _SINGULAR * sizes[-1]:
            return float(np.sum((values @ axes) ** 2 / sizes))
        warn(f"There are too few clusters to test {len(values)} coefficients together.")
        return np.nan

    def likelihood_ratio(self, dropped: tuple[int, ...]) -> float:
        """Twice the fall in log-likelihood when these terms are held at zero."""
        if dropped not in self._ratios:
            kept = np.delete(np.arange(len(self.theta)), list(dropped))
            self._ratios[dropped] = max(0.0, 2 * self._fall(kept))
        return self._ratios[dropped]

    def _fall(self, kept: Array) -> float:
        if len(kept) == 1 and not self.firth:
            return self.loglik - self.loglik_null
        names = np.take(self.layout.names, kept[:-1]).tolist()
        part, mixing = condition(self._loss.restricted(kept), names)
        if self.firth:
            whole, whole_mixing = self._conditioned
            part = FirthObjective.of(part, whole, np.linalg.inv(whole_mixing)[:, kept] @ mixing)
        nearby = np.linalg.solve(mixing, self.mixing[kept] @ self.theta)
        start = min(part.start(), nearby, key=lambda theta: part.evaluate(theta).value)
        return self._solve(part, start).value - self._least

    def _null_loglik(self) -> float:
        if self.has_offset:
            null = self._loss.restricted(np.array([len(self.theta) - 1]))
            return -self._solve(null, null.start()).value
        counts = self._loss.summary.class_weights
        return float(counts @ np.log(counts / counts.sum()))

    def _solve(
        self, objective: Objective, start: Array, report: Report = lambda _: None
    ) -> Outcome:
        outcome = solve(objective, start, _TOL, _MAX_ITER, report)
        self._refuse(outcome.separation, self.layout.names)
        outcome.warn_if_short(_ADVICE)
        return outcome

    def _refuse(self, separation: Separation | None, names: list[str]) -> None:
        if separation:
            raise SeparationError(
                f"{separation.describe(self.classes, names)} Use firth=True for finite estimates, "
                "drop or merge those terms or classes, or use fit with a penalty."
            )


def _by_theta(derivatives: Array, units: Array) -> Array:
    """Derivatives by `units @ theta`, as derivatives by theta. Both are (values, K * terms)."""
    return _times(derivatives.reshape(-1, len(units)), units).reshape(derivatives.shape)


def _times(left: Array, right: Array) -> Array:
    if left.size * right.shape[1] < _QUICK:
        return left @ right
    is_sparse = np.count_nonzero(left) < left.size / 20  # a level's effect involves few terms
    return interruptibly(lambda: (sparse.csr_array(left) if is_sparse else left) @ right)
