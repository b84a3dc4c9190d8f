"""As low an objective as can be found, by Newton's method on a barrier.

Values and gradients are in long double. Steps are solved for in float64: an inexact step costs
time, but cannot make a value wrong. The lasso's l |x| becomes s - b log(b + s), with
s = hypot(b, l |x|). That is the logarithmic barrier of the cone |x| <= t with t minimised out, and
its minimum is within 2 b a coefficient of the lasso's.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from .objective import LONG, Point

PRECISION = 1e-11  # the relative gap at which the search ends
SHRINK = 30  # the barrier's fall at each stage
MAX_STEPS = 100
MAX_DIRECT = 1100  # parameters; past this, conjugate gradients


def reachable(objective, theta):
    """A value that float64 coefficients can reach, and whether the search settled at an optimum."""
    start = Point(objective, theta)
    lowest, is_settled = _descend(start, first_gap=1e-8)
    if not is_settled:
        again, is_settled = _descend(Point(objective, 0 * theta), first_gap=0.1)
        lowest = min(lowest, again)
    return lowest, is_settled


def _descend(point, first_gap):
    objective, lowest = point.objective, point.ceiling()
    count = np.count_nonzero(objective.lasso + 0 * point.sizes)
    first_value = point.value
    barrier = first_gap * point.value / max(count, 1)
    for _ in range(MAX_STEPS):
        smoothed = _Smoothed(point, barrier)
        gradient, solve = smoothed.gradient(), _newton_solver(point, smoothed.roots())
        step = solve(gradient)
        decrement = -(gradient * step).sum()
        is_centred = count and decrement < barrier / 4
        is_last = count * barrier <= PRECISION * point.value
        if is_centred and not is_last:  # follow the tangent of the path of minima
            step = solve(gradient + smoothed.lasso_slope * barrier * (1 - 1 / SHRINK) / smoothed.s)
            barrier /= SHRINK
            smoothed = _Smoothed(point, barrier)
        elif (is_centred if count else decrement < PRECISION * point.value) and _is_short(
            point, step
        ):
            last = Point(objective, point.theta + step)
            return min(lowest, last.ceiling()), True
        moved = _search(smoothed, step)
        if moved is None and not (is_centred and not is_last):
            break
        point = moved or point
        if point.value < lowest:
            lowest = min(lowest, point.ceiling())
        if point.value < 1e-30 * first_value:  # completely separated
            break
    return lowest, False


def _is_short(point, step):
    """Whether the curvature holds along the step.

    A row with a huge cell can lend curvature that vanishes a little further on. The decrement is
    then tiny far from the optimum, but the step still takes a whole unit off one of its scores.
    """
    moves = point.objective.X @ step.astype(float)
    moves -= (point.P * moves).sum(axis=1, keepdims=True).astype(float)
    matters = point.objective.weights * point.P > 1e-60 * point.value
    return np.all(moves[matters] > -0.5)


class _Smoothed:
    def __init__(self, point, barrier):
        self.point, self.barrier, lasso = point, barrier, point.objective.lasso
        self.s = np.hypot(barrier, lasso * point.sizes)
        self.across = lasso**2 / (barrier + self.s)  # curvature at right angles to a group
        self.lasso_slope = self.across * point.theta

    def value(self):
        b = self.barrier
        return self.point.smooth + (self.s - b - b * np.log((b + self.s) / (2 * b))).sum()

    def gradient(self):
        point = self.point
        return point.loss_gradient + point.objective.ridge * point.theta + self.lasso_slope

    def roots(self):
        """The square root of the penalty's Hessian: a symmetric block for each term."""
        point, objective = self.point, self.point.objective
        along = np.sqrt(objective.ridge + self.across * self.barrier / self.s).astype(float)
        identity = np.eye(objective.shape[1])
        if not objective.is_grouped:
            return along[:, :, None] * identity
        across = np.sqrt(objective.ridge + self.across).astype(float)
        unit = (point.theta / np.where(point.sizes > 0, point.sizes, 1)).astype(float)
        radial = unit[:, :, None] * unit[:, None, :]
        return along[:, :, None] * radial + across[:, :, None] * (identity - radial)


def _search(start, step):
    """Shorten the step until it does no harm, or lengthen it while that helps."""
    point, value = start.point, start.value()

    def at(length):
        trial = Point(point.objective, point.theta + length * step)
        return _Smoothed(trial, start.barrier).value(), trial

    noise, length = 1e-16 * value, 1.0
    best = at(length)
    while not best[0] <= value + noise:
        length /= 3
        if length < 1e-16:
            return None
        best = at(length)
    factor = 2 if length == 1 else 1 / 2
    while 1e-16 < length < 64 and (trial := at(length * factor))[0] < best[0]:
        best, length = trial, length * factor
    return best[1]


def _newton_solver(point, roots):
    """A function from a gradient to its Newton step."""
    objective, (terms, K) = point.objective, point.theta.shape
    P, weights = point.P.astype(float), objective.weights.astype(float)
    variances = weights * P * (P @ (1 - np.eye(K)))
    # A free term can shift for all classes at once and change nothing, so one class stays put.
    moves = np.ones((terms, K), bool)
    moves[objective.is_free, variances.sum(axis=0).argmax()] = False
    method = _factorised if terms * K <= MAX_DIRECT else _iterative
    solve = method(objective.X, P, weights, variances, roots, moves.ravel())

    def step(gradient):
        return np.nan_to_num(-solve(gradient.astype(float).ravel())).reshape(terms, K).astype(LONG)

    return step


def _factorised(X, P, weights, variances, roots, moves):
    X = X.toarray() if sparse.issparse(X) else X
    (n, terms), K = X.shape, P.shape[1]
    each_term, each_class = np.arange(terms), np.arange(K)
    spread = (X[:, :, None] * (np.sqrt(weights) * P)[:, None, :]).reshape(n, -1)
    hessian = -(spread.T @ spread).reshape(terms, K, terms, K)
    hessian[:, each_class, :, each_class] = (X.T * variances.T[:, None, :]) @ X
    hessian[each_term, :, each_term, :] += roots @ roots
    hessian = hessian.reshape(terms * K, -1)
    moves = moves & (hessian.diagonal() > 1e-280)
    if not moves.any():
        return np.zeros_like
    scale = hessian.diagonal()[moves] ** -0.5
    factor, failure = linalg.lapack.dpotrf(hessian[moves][:, moves] * scale * scale[:, None])

    if failure or factor.diagonal().min() < 1e-6:
        # Forming the Hessian squared its condition number. Factorise its square root instead.
        centred = np.eye(K) - P[:, None, :]
        centred[:, each_class, each_class] = P @ (1 - np.eye(K))
        centred *= np.sqrt(weights * P)[:, :, None]
        data = (X[:, None, :, None] * centred[:, :, None, :]).reshape(n * K, -1)
        penalty = np.zeros((terms, K, terms, K))
        penalty[each_term, :, each_term, :] = roots
        root = np.vstack([data, penalty.reshape(terms * K, -1)])[:, moves] * scale
        damping = 1e-13 * np.eye(len(scale))  # for columns that are exactly collinear
        factor = np.linalg.qr(np.vstack([root[root.any(axis=1)], damping]), mode="r")

    def solve(gradient):
        step = np.zeros_like(gradient)
        step[moves] = scale * linalg.lapack.dpotrs(factor, scale * gradient[moves])[0]
        return step

    return solve


def _iterative(X, P, weights, variances, roots, moves):
    (terms, K, _), blocks = roots.shape, roots @ roots
    diagonal = (X * X).T @ variances
    diagonal += 1e-12 * np.einsum("jkk->jk", blocks) + 1e-280
    inverses = np.linalg.inv(blocks + diagonal[:, :, None] * np.eye(K))
    top, transposed = (np.arange(len(P)), P.argmax(axis=1)), X.T

    def blockwise(blocks, vector):
        return np.einsum("jkl,jl->jk", blocks, vector.reshape(terms, K)).ravel()

    def times(vector):
        scores = X @ vector.reshape(terms, K)
        scores -= scores[top][:, None]
        scores -= (P * scores).sum(axis=1, keepdims=True)
        return moves * ((transposed @ (weights * P * scores)).ravel() + blockwise(blocks, vector))

    shape = (terms * K,) * 2
    hessian = LinearOperator(shape, times, dtype=float)
    guess = LinearOperator(shape, lambda vector: moves * blockwise(inverses, vector), dtype=float)
    return lambda gradient: cg(hessian, moves * gradient, rtol=1e-5, maxiter=400, M=guess)[0]
