"""The entries of theta that may move on the compiled path, and their quadratic model."""

from typing import NamedTuple

from ...core.hessian import Grams, Layout
from ...core.vectors import add_multiple
from ...jit.compile import helper
from ...jit.signatures import Positions, Vector
from ..lasso.quadratic import Quadratic
from .working_terms import INTERCEPT, Iterate, SmallRows, fill_hessian, put_to_work

_RISE = 1e-11  # of the diagonal; rounding error would make dependent entries' curvature negative
_RIDGE_CHANGE = 0.35  # as a share; BFGS updates make up for less

_NEAR = 0.6  # a zero whose slope is this share of its threshold may leave zero soon
_GROWTH = 1.4  # candidates for each nonzero entry; their cost goes with the square...
_FIRST_ENTRIES = 20  # ...and this many more
_RAISE = 1.07  # of that share, for as long as too many reach it
_UNREACHED = 1e100
_TALL = 5  # rows for each entry


class Candidates(NamedTuple):
    """Some entries of theta, in order of class, and room for their quadratic."""

    places: Positions  # among the working terms
    classes: Positions
    starts: Positions  # each class's first, and then how many there are
    quadratic: Quadratic  # with room for as many candidates as this route is worth
    grams: Grams  # scratch for its Hessian
    age: Positions  # one number: the steps since their Hessian was built
    ridge: Vector  # one number: the total that their Hessian holds, over all the terms
    step: Vector
    slope_change: Vector


@helper
def _count_near(point: Iterate, first: int, stop: int, bar: float) -> int:
    """Count some terms' entries that are nonzero, or as steep as this share of their thresholds."""
    K = point.theta.shape[1]
    count = 0
    gradient = point.gradient[first:stop]
    theta = point.theta[first:stop]
    thresholds = point.penalty.lasso[first:stop]
    for k in range(1 if K == 2 else 0, K):  # the first of two classes mirrors the second
        for j in range(len(theta)):
            count += (abs(gradient[j, k]) >= bar * thresholds[j]) | (theta[j, k] != 0)
    return count


@helper
def choose_candidates(rows: SmallRows, point: Iterate, candidates: Candidates) -> int:
    """List the entries that are nonzero, free or near their thresholds. Return 0 if too many.

    Of correlated columns many are near and few will enter, so only the steepest are taken.
    """
    n_terms, K = point.theta.shape
    n_nonzero = _count_near(point, 0, point.n_working[0], _UNREACHED)
    most = _GROWTH * n_nonzero + _FIRST_ENTRIES
    bar = _NEAR
    while bar < _UNREACHED and _count_near(point, 0, n_terms, _RAISE * bar) > most:
        bar *= _RAISE
    # On many rows, the other half of the entries cost less than building again as they come near.
    n_entries = n_terms * (1 if K == 2 else K)
    is_tall = _TALL * n_entries < rows.task.stop and n_entries <= len(candidates.places)
    if is_tall and 2 * _count_near(point, 0, n_terms, bar) > n_entries:
        bar = 0.0
    for j in range(point.n_working[0], n_terms):
        if _count_near(point, j, j + 1, bar) > 0:
            put_to_work(rows.task, point, j)

    size = 0
    for k in range(1 if K == 2 else 0, K):
        candidates.starts[k] = size
        for j in range(point.n_working[0]):
            is_near = abs(point.gradient[j, k]) >= bar * point.penalty.lasso[j]
            stands_still = j == INTERCEPT and k == point.reference_class
            if (is_near or point.theta[j, k] != 0) and not stands_still:
                if size == len(candidates.places):
                    return 0
                candidates.places[size] = j
                candidates.classes[size] = k
                size += 1
    candidates.starts[K] = size
    return size


@helper
def lacks_candidates(point: Iterate, candidates: Candidates, size: int) -> bool:
    """Return whether an entry that is no candidate is steeper than its threshold."""
    n_terms, K = point.theta.shape
    a = 0  # the next candidate; they are in the order of these loops
    for k in range(1 if K == 2 else 0, K):
        for j in range(n_terms):
            if a < size and candidates.places[a] == j and candidates.classes[a] == k:
                a += 1
            elif abs(point.gradient[j, k]) > point.penalty.lasso[j] > 0:
                return True
    return False


@helper
def _total_ridge(point: Iterate) -> float:
    total = 0.0
    for ridge in point.penalty.ridge:
        total += ridge
    return total


@helper
def has_other_ridge(point: Iterate, candidates: Candidates) -> bool:
    """Return whether the ridge has changed too much since the Hessian was built."""
    return abs(_total_ridge(point) - candidates.ridge[0]) > _RIDGE_CHANGE * candidates.ridge[0]


@helper
def build_hessian(rows: SmallRows, point: Iterate, candidates: Candidates, size: int) -> None:
    """Fill the Hessian of the loss and the ridge on the candidates, and discard its old factor."""
    hessian = candidates.quadratic.hessian
    places = candidates.places[:size]
    fill_hessian(rows, Layout(places, candidates.starts), candidates.grams, hessian)
    for a in range(size):
        if point.theta.shape[1] == 2:  # both classes move
            add_multiple(hessian[a, :size], 1.0, hessian[a])
        hessian[a, a] += _RISE * hessian[a, a] + point.penalty.ridge[places[a]] + 1e-100
    candidates.quadratic.n_active[0] = 0
    candidates.age[0] = 0
    candidates.ridge[0] = _total_ridge(point)


@helper
def centred_quadratic(point: Iterate, candidates: Candidates, size: int) -> Quadratic:
    """Return the candidates' quadratic about the present point."""
    room = candidates.quadratic
    for a in range(size):
        j = candidates.places[a]
        k = candidates.classes[a]
        room.start[a] = point.theta[j, k]
        room.move[a] = 0.0
        room.slopes[a] = point.gradient[j, k]
        room.thresholds[a] = point.penalty.lasso[j]
    return Quadratic(
        hessian=room.hessian,
        n_groups=size,
        start=room.start[:size],
        move=room.move[:size],
        slopes=room.slopes[:size],
        thresholds=room.thresholds[:size],
        factor=room.factor,
        active=room.active,
        n_active=room.n_active,
        work=room.work,
    )


@helper
def move(point: Iterate, candidates: Candidates, size: int, length: float) -> None:
    """Set theta this share of the way along the quadratic's move."""
    q = candidates.quadratic
    for a in range(size):
        j = candidates.places[a]
        candidates.step[a] = length * q.move[a]
        point.theta[j, candidates.classes[a]] = q.start[a] + candidates.step[a]
        if point.theta.shape[1] == 2:
            point.theta[j, 0] = 0.0 - point.theta[j, 1]
