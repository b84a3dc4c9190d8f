"""Profile-likelihood limits, and the likelihood-ratio test of each coefficient.

A coefficient's profile is the least objective with that coefficient held at a value. Its limits are
where the profile has risen by z^2 / 2. Under Firth's method the objective is the penalised one.

The solver cannot hold one class's coefficient still, and each of these many fits starts near its
answer with a curvature already known. So they take BFGS steps of their own, from that curvature.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..errors import ConvergenceWarning, warn
from ..solver.objective import Objective, Point
from ..types import Array
from .estimate import Estimate
from .firth import FirthObjective
from .variance.covariance import invert

_TOL = 1e-11  # of the objective, which is in units of log-likelihood
_NEGLIGIBLE = 1e-4  # a gain that no limit or p would show
_ROUNDING = 1e-14  # as a share of the objective
_STEPS_A_CURVATURE = 25  # then it is summed afresh
_MOST_CURVATURES = 20
_FEW_CURVATURES = 3  # for a start that is only a guess
_LONGEST_STEP = 5.0  # in an entry of theta, whose terms have a spread of about one
_MOST_HALVINGS = 20
_MOST_VALUES = 60  # tried in the search for one limit
_NARROW = 1.05  # a bracket's far end over its near one
_MOST_GROWTH = 3  # of the distance from the estimate, from one of those to the next


def profile_limits(
    estimate: Estimate,
    entries: list[tuple[int, int]],
    baseline: int,
    z: float,
    report: Callable[[], None],
) -> Array:
    """Return each coefficient's lower limit, upper limit and likelihood ratio: (3, coefficients).

    `entries` has each coefficient's term and class.
    """
    loss = estimate.conditioned.loss
    objective = FirthObjective.of(loss, loss, np.eye(loss.shape[0])) if estimate.firth else loss
    best = objective.evaluate(np.linalg.solve(estimate.from_conditioned, estimate.theta))
    inverse = _inverse_curvature(loss, best.theta)
    units = estimate.units @ estimate.from_conditioned
    unmixing = np.linalg.inv(estimate.conditioned.mixing)
    classes = np.eye(len(estimate.classes))
    found = []
    for j, k in entries:
        jacobian = np.outer(units[j], classes[k] - classes[baseline])
        alone = np.outer(unmixing[:, j], classes[k])
        profile = _Profile(objective, loss, best, inverse, jacobian, alone)
        with np.errstate(all="ignore"):  # a far start may overflow, and is then passed over
            found.append([profile.limit(-z), profile.limit(z), profile.ratio_at_zero()])
        report()
    if np.isnan(found).any():
        warn(
            "Some profiles did not converge, so their limits or tests are NaN.", ConvergenceWarning
        )
    return np.transpose(found)


def _inverse_curvature(loss: Objective, theta: Array) -> Array:
    """Return H^-1, with a row and a column for each entry of the flattened theta."""
    return invert(loss.hessian(theta)).matrix.transpose(1, 0, 3, 2).reshape(theta.size, -1)


class _Profile:
    """That of the coefficient sum(jacobian * theta). Along `alone`, only its own term changes."""

    def __init__(
        self,
        objective: Objective,
        loss: Objective,
        best: Point,
        inverse: Array,
        jacobian: Array,
        alone: Array,
    ) -> None:
        self._alone = alone
        self._objective = objective
        self._loss = loss
        self._best = best
        self._inverse = inverse
        self._jacobian = jacobian.ravel()
        self._estimate = float(np.vdot(jacobian, best.theta))
        covariances = inverse @ self._jacobian
        self._se = float(np.sqrt(self._jacobian @ covariances))
        # How theta follows the coefficient, for each unit of it, if the objective is quadratic.
        self._tangent = covariances.reshape(jacobian.shape) / self._se**2
        self._tol = _TOL + _ROUNDING * abs(best.value)

    def limit(self, z: float) -> float:
        """Return the value at which the likelihood ratio's signed root is z, or else NaN.

        That root is nearly linear in the value, so Newton's method needs few fits. Distances from
        the estimate are in units of Wald's, and a bracket keeps them safe.
        """
        wald = z * self._se
        near = self._best.theta  # the furthest optimum within the limit, which each fit starts from
        path = wald * self._tangent  # theta's move for each unit of distance
        too_near = 0.0
        too_far = np.inf
        distance = 1.0
        for _ in range(_MOST_VALUES):
            point = self._minimise(self._objective.evaluate(near + (distance - too_near) * path))
            if point is None:  # the start was too poor, so come at it from nearer
                distance = (too_near + distance) / 2
                continue
            if self._is_at(point, z):
                point = self._best_optimum(point)
            root = np.sqrt(self._ratio(point))
            slope = wald * np.vdot(point.gradient, self._tangent)  # of the profile, by distance
            step = (abs(z) - root) * root / slope if slope * root > 0 else np.inf
            if self._is_at(point, z):
                return self._estimate + wald * (distance + (step if abs(step) < 0.01 else 0))
            if root > abs(z):
                too_far = distance
            else:
                near = point.theta
                too_near = distance
                path = (near - self._best.theta) / distance
                if too_far < _NARROW * distance:  # that fit may have found a poorer local optimum
                    too_far = np.inf
            distance = min(distance + step, _MOST_GROWTH * distance)
            if not too_near < distance < too_far:
                distance = (too_near + too_far) / 2
        return np.nan

    def _is_at(self, point: Point, z: float) -> bool:
        return abs(self._ratio(point) - z**2) < 1e-5 * z**2 + 100 * self._tol

    def ratio_at_zero(self) -> float:
        """Return the likelihood-ratio statistic for a coefficient of zero, or else NaN."""
        # Far from the estimate, the tangent is a worse start than a model with no slopes.
        plain = self._loss.start()
        starts = [self._best.theta, plain, np.zeros_like(plain)]
        points = [self._start(theta, 0.0, self._tangent) for theta in starts]
        for start in sorted(points, key=lambda point: point.value):
            if point := self._minimise(start):
                return self._ratio(self._best_optimum(point))
        return np.nan

    def _start(self, theta: Array, value: float, way: Array) -> Point:
        """Return the point that theta comes to, going that way until the coefficient is `value`."""
        distance = (value - self._jacobian @ theta.ravel()) / (self._jacobian @ way.ravel())
        return self._objective.evaluate(theta + distance * way)

    def _best_optimum(self, point: Point) -> Point:
        """Return this local optimum, unless a start with other sizes of coefficients beats it.

        Firth's objective is not convex. Near separation, it can have one optimum with small
        coefficients and another with large. A profile that is nearly quadratic is safe.
        """
        value = float(self._jacobian @ point.theta.ravel())
        wald_ratio = ((value - self._estimate) / self._se) ** 2
        if self._objective.is_convex or abs(self._ratio(point) - wald_ratio) < 0.05 * wald_ratio:
            return point
        best = point
        starts = [self._start(size * self._best.theta, value, self._alone) for size in (0, 1, 3)]
        starts += [self._start(size * point.theta, value, self._tangent) for size in (0, 2)]
        for start in starts:
            other = self._minimise(start, _FEW_CURVATURES)
            if other is not None and other.value < best.value - _NEGLIGIBLE - self._tol:
                best = other
        return best

    def _ratio(self, point: Point) -> float:
        return max(2 * (point.value - self._best.value), 0.0)

    def _minimise(self, point: Point, n_curvatures: int = _MOST_CURVATURES) -> Point | None:
        """Return the optimum with the coefficient as it is at this point, if it is found."""
        if not np.isfinite(point.value):
            return None
        inverse = self._inverse
        for _ in range(n_curvatures):
            # Given the coefficient, the covariance has no step that would change it.
            covariances = inverse @ self._jacobian
            given = inverse - np.outer(covariances, covariances / (self._jacobian @ covariances))
            point, is_done = self._descend(point, given)
            if is_done:
                return point
            with suppress(np.linalg.LinAlgError):
                inverse = _inverse_curvature(self._loss, point.theta)
        return None

    def _descend(self, point: Point, inverse: Array) -> tuple[Point, bool]:
        """Take BFGS steps, which update `inverse`. Also return whether they reached the optimum."""
        gradient = self._free_gradient(point)
        for _ in range(_STEPS_A_CURVATURE):
            step = -inverse @ gradient
            step -= (self._jacobian @ step) * self._tangent.ravel()  # only rounding error
            gain = -gradient @ step
            if abs(gain) < self._tol:
                return point, True
            if not 0 < gain < np.inf:  # the curvature has lost its digits
                break
            step *= min(1, _LONGEST_STEP / np.abs(step).max())
            for _ in range(_MOST_HALVINGS):
                trial = self._objective.evaluate(point.theta + step.reshape(point.theta.shape))
                if trial.value <= point.value + 1e-4 * gradient @ step + self._tol:
                    break
                step /= 2
            else:  # where probabilities nearly vanish, Firth's determinant has few digits
                return point, gain < _NEGLIGIBLE
            point = trial
            change = self._free_gradient(point) - gradient
            gradient = gradient + change
            curvature = step @ change
            if curvature > 0:
                moved = inverse @ change / curvature
                half = (1 + change @ moved) / (2 * curvature) * step - moved
                inverse += np.outer(half, step) + np.outer(step, half)
        return point, False

    def _free_gradient(self, point: Point) -> Array:
        """Return the gradient less its part that only pulls at the coefficient."""
        return point.gradient.ravel() - np.vdot(point.gradient, self._tangent) * self._jacobian
