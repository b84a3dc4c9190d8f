"""The fit and covariance behind `infer`."""

import numpy as np

from .._errors import SeparationError
from .._machine.threads import interruptibly
from .._model.model import Model
from .._model.state import State
from .._solver.driver import Outcome, solve
from .._solver.minimise import Report
from .._solver.objective import Objective
from .._types import Array
from .conditioning import condition
from .covariance import independent_meat, invert, sampled_meat, sandwich
from .firth import FirthObjective
from .layout import plan_layout
from .study import Study

_TOL, _MAX_ITER = 1e-11, 1000
_ADVICE = "Do not rely on the results. Drop near-duplicate columns or extreme rows."


class Estimate:
    """The maximum of the likelihood, or of Firth's.

    `theta` and `covariance` belong to the well-conditioned terms, and `mixing @ theta` to `loss`.
    """

    def __init__(self, study: Study, robust: bool, firth: bool, report: Report) -> None:
        problem, sampling, self.has_offset, self.table = study
        self.classes, self.layout = problem.classes, plan_layout(problem)
        self.sampling, self.firth = sampling, firth
        self.df = sampling.df if sampling else np.inf
        whole = Objective.unpenalised(problem.data, problem.summary, True)
        # This copies the columns, so later changes to the user's X cannot reach the result.
        self.loss = whole.restricted(np.append(self.layout.sources, problem.schema.n_features))
        working, self.mixing = condition(self.loss, self.layout.names)
        identity = np.eye(len(self.mixing))
        objective = FirthObjective.of(working, working, identity) if firth else working
        self._working, self._outcome = working, self._solve(objective, working.start(), report)
        self.theta = self._outcome.theta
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
            meat = working.data.total(sampled_meat, working.basis, self.theta, sampling)
            self.covariance = sandwich(inverse, meat)
            self.errors = "cluster-robust" if sampling.strata is None else "design-based"
        elif robust:
            meat = working.data.total(independent_meat, working.basis, self.theta)
            self.covariance, self.errors = sandwich(inverse, meat), "robust (HC0)"
        self.units = self.loss.to_user_units(self.mixing)  # turns theta into coefficients
        self._ratios: dict[tuple[int, ...], float] = {}
        if self.errors == "model-based":  # found now, so that printing starts no fit
            self.likelihood_ratio(tuple(range(len(self.theta) - 1)))

    def model(self, baseline: int) -> Model:
        """An ordinary model, with zeros for the baseline class and the reference levels."""
        schema, outcome = self.layout.schema, self._outcome
        theta = np.zeros((schema.n_features + 1, len(self.classes)))
        relative = self.theta - self.theta[:, [baseline]]
        theta[np.append(self.layout.features, -1)] = self.units @ relative
        ending = -self.loglik, outcome.converged, outcome.n_iter, outcome.gap
        return Model(State(theta, self.classes, schema, *ending, needs_offset=self.has_offset))

    def compare(self, mixes: Array, classes: list[int], baseline: int) -> tuple[Array, Array]:
        """mixes @ theta for these classes less the baseline, by class, and its covariance."""
        values = (mixes @ (self.theta[:, classes] - self.theta[:, [baseline]])).T.ravel()
        blocks = self.covariance.transpose(0, 2, 1, 3)
        for axis in (0, 1):
            blocks = blocks.take(classes, axis) - blocks.take([baseline], axis)
        blocks = interruptibly(lambda: mixes @ blocks @ mixes.T)
        covariance = blocks.transpose(0, 2, 1, 3).reshape(len(values), len(values))
        return values, (covariance + covariance.T) / 2

    def errors_of(self, jacobian: Array) -> Array:
        """The delta method, from derivatives by `mixing @ theta`: (values, K * terms)."""
        covariance = self.covariance.reshape(self.theta.size, -1)
        mixed = interruptibly(lambda: jacobian.reshape(-1, len(self.theta)) @ self.mixing)
        mixed = mixed.reshape(jacobian.shape)
        return np.sqrt((interruptibly(lambda: mixed @ covariance) * mixed).sum(axis=1).clip(0))

    def likelihood_ratio(self, dropped: tuple[int, ...]) -> float:
        """Twice the fall in log-likelihood when these terms are held at zero."""
        if dropped not in self._ratios:
            kept = np.setdiff1d(np.arange(len(self.theta)), dropped)
            self._ratios[dropped] = max(0.0, 2 * self._fall(kept))
        return self._ratios[dropped]

    def _fall(self, kept: Array) -> float:
        if len(kept) == 1 and not self.firth:
            return self.loglik - self.loglik_null
        names = np.take(self.layout.names, kept[:-1]).tolist()
        part, mixing = condition(self.loss.restricted(kept), names)
        if self.firth:
            embedding = np.linalg.inv(self.mixing)[:, kept] @ mixing
            part = FirthObjective.of(part, self._working, embedding)
        nearby = np.linalg.solve(mixing, self.mixing[kept] @ self.theta)
        start = min(part.start(), nearby, key=lambda theta: part.evaluate(theta).value)
        return self._solve(part, start).value - self._outcome.value

    def _null_loglik(self) -> float:
        if self.has_offset:
            null = self.loss.restricted(np.array([len(self.theta) - 1]))
            return -self._solve(null, null.start()).value
        counts = self.loss.summary.class_weights
        return float(counts @ np.log(counts / counts.sum()))

    def _solve(
        self, objective: Objective, start: Array, report: Report = lambda _: None
    ) -> Outcome:
        outcome = solve(objective, start, _TOL, _MAX_ITER, report)
        if outcome.separation:
            raise SeparationError(
                f"{outcome.separation.describe(self.classes, self.layout.names)} Use firth=True "
                "for finite estimates, drop or merge those terms or classes, or use fit with a "
                "penalty."
            )
        outcome.warn_if_short(_ADVICE)
        return outcome
