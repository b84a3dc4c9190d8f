"""The fit and covariance behind `infer`."""

from typing import Any

import numpy as np

from .._data.rows import Rows
from .._errors import SeparationError
from .._inputs.labels import factorise
from .._inputs.problem import Problem
from .._model.file import State
from .._model.model import Model
from .._solver.driver import solve
from .._solver.objective import Objective
from .._types import Array
from .covariance import clustered_meat, independent_meat, invert, sandwich
from .design import plan_design, require_independent
from .firth import FirthObjective

_TOL, _MAX_ITER = 1e-11, 1000
_ADVICE = "Do not rely on the results. Drop near-duplicate columns or extreme rows."


class Estimate:
    """The maximum of the likelihood, or of Firth's, over the design's centred and scaled terms."""

    def __init__(self, problem: Problem, robust: bool, cluster: Any, firth: bool) -> None:
        self.classes, self.design = problem.classes, plan_design(problem)
        clusters = None if cluster is None else _read_clusters(cluster, problem)
        whole = Objective.unpenalised(problem.data, problem.summary, True)
        # This copies the columns, so later changes to the user's X cannot reach the result.
        self.loss = loss = whole.restricted(
            np.append(self.design.sources, problem.schema.n_features)
        )
        require_independent(loss, self.design.names)
        self.objective = FirthObjective.of(loss) if firth else loss
        solution = solve(self.objective, loss.start(), _TOL, _MAX_ITER)
        self.point, hessian = self.objective.evaluate(solution.theta), loss.hessian(solution.theta)
        if separation := solution.separation:
            raise SeparationError(
                f"{separation.describe(self.classes, self.design.names)} Use firth=True for finite "
                "estimates, drop or merge those terms or classes, or use fit with a penalty."
            )
        solution.warn_if_short(_ADVICE)
        try:
            inverse = invert(hessian)[0]
        except np.linalg.LinAlgError as error:
            raise SeparationError(
                "The classes are so nearly separated that rounding error hides the standard "
                "errors. Use firth=True, or use fit with a penalty."
            ) from error
        self.theta = self.point.theta
        if not firth:  # a Newton step that is already paid for doubles the digits
            self.theta = self.theta - np.einsum("kjcl,lc->jk", inverse, self.point.gradient)
        self.loglik = -(loss.evaluate(self.theta) if firth else self.point).value
        self.covariance, self.errors = inverse, "model-based"
        if clusters is not None:
            meat = loss.data.total(clustered_meat, loss.basis, self.theta, clusters)
            self.covariance, self.errors = sandwich(inverse, meat), "cluster-robust"
        elif robust:
            meat = loss.data.total(independent_meat, loss.basis, self.theta)
            self.covariance, self.errors = sandwich(inverse, meat), "robust (HC0)"
        self._solution = solution

    def model(self, baseline: int) -> Model:
        """An ordinary model, with zeros for the baseline class and the reference levels."""
        schema, solution = self.design.schema, self._solution
        theta = np.zeros((schema.n_features + 1, len(self.classes)))
        estimated = self.loss.to_user_units(self.theta - self.theta[:, [baseline]])
        theta[np.append(self.design.features, -1)] = estimated
        return Model(
            State(theta, self.classes, schema, -self.loglik, solution.converged, solution.n_iter)
        )

    def likelihood_ratio(self, dropped: range) -> float:
        """Twice the fall in log-likelihood when these terms are held at zero."""
        kept = np.delete(np.arange(len(self.theta)), dropped)
        part = self.objective.restricted(kept)
        start = min(
            part.start(), self.point.theta[kept], key=lambda theta: part.evaluate(theta).value
        )
        solution = solve(part, start, _TOL, _MAX_ITER)
        solution.warn_if_short(_ADVICE)
        return max(0.0, 2 * (solution.value - self.point.value))


def _read_clusters(cluster: Any, problem: Problem) -> Array:
    assert isinstance(problem.data, Rows)
    clusters = factorise("cluster", cluster, problem.summary.n_rows)[1]
    if np.ptp(clusters[problem.data.weights > 0]) == 0:
        raise ValueError("cluster has only one value. Cluster-robust errors need many clusters.")
    return clusters
