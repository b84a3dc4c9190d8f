"""The table of methods: when each applies, what it costs and how it is built.

To add one, write a class with `direction` and `learn`, and give it a row in `METHODS`. The first
row that applies and is affordable is chosen, so put a new one first to try it. `point.gradient`
leaves out the lasso, so a method that does not handle one must apply only if `shape.is_smooth`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ..types import Array
from . import tuning
from .active_set import ActiveSet
from .curvature import (
    Bordered,
    ClassBlocks,
    Diagonal,
    Exact,
    SharedAxes,
    WeakTermsAndBlocks,
    cholesky_cost,
    sample_size,
)
from .few_rows import FewRowsNewton
from .lbfgs import LBFGS
from .objective import Objective, Point
from .proximal import ProximalLBFGS
from .support import Site, Support


class Directions(Protocol):
    """Curvature that was built at one point, and serves for the steps and penalties after it."""

    def direction(self, objective: Objective, point: Point) -> Array | None:
        """Shaped like theta; or None, after the first time, if it must be built again."""

    def learn(self, before: Point, after: Point, length: float) -> None:
        """Take in a step of this length along the last direction."""


class Shape(NamedTuple):
    """What a method is chosen by."""

    objective: Objective
    n_rows: int
    n_terms: int
    n_classes: int
    n_entries: int  # of theta, that may move
    sparse_share: float  # see `Objective.sparse_share`
    iteration_work: float  # a pass, and the arithmetic and Python around it
    pairs_work: float = math.inf

    @classmethod
    def of(cls, objective: Objective, support: Support | None = None) -> "Shape":
        """Without a support, every term moves and one class stands still."""
        summary, (d, K) = objective.summary, objective.shape
        work = objective.reading_work + summary.pass_work + tuning.PARAMETER_COST * d * K
        size = len(support.cells) if support else d * (K - 1)
        share = objective.sparse_share(support.entries.terms if support else slice(None))
        return cls(
            objective,
            summary.n_rows,
            d,
            K,
            size,
            share,
            work + tuning.PYTHON_COST,
            objective.pairs_work(
                support.entries.terms if support else slice(None),
                len(np.unique(support.entries.classes)) if support else K - 1,
            ),
        )

    @property
    def is_smooth(self) -> bool:
        return self.objective.penalty.is_smooth

    @property
    def is_sparse_ridge(self) -> bool:
        return self.objective.summary.is_sparse and self.is_smooth

    @property
    def is_sparse_lasso(self) -> bool:
        return self.objective.summary.is_sparse and not self.is_smooth

    def fits(self, n_bytes: float) -> bool:
        return n_bytes <= max(tuning.BLOCKS_BYTES, self.objective.summary.n_bytes)


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    build: Callable[[Site], Directions]
    applies: Callable[[Shape], bool]
    build_work: Callable[[Shape], float]
    direction_work: Callable[[Shape], float] = lambda _: 0.0
    spans_classes: bool = False  # or else its curvature is partial
    is_exact: bool = False  # and from every row, so that its first direction is Newton's


Costs = dict[Method, float]


def price(shape: Shape, current: Method | None) -> tuple[Costs, float]:
    """What each method that applies costs to build, in iterations of the current one.

    Also what such an iteration adds to the budget. A lasso's exact directions add nothing, or else
    they would pay for their own Hessian however large the support grew.
    """
    iteration = shape.iteration_work + (current.direction_work(shape) if current else 0)
    costs = {m: m.build_work(shape) / iteration for m in METHODS if m.applies(shape)}
    is_active_set = current and current.spans_classes and not shape.is_smooth
    return costs, shape.iteration_work / iteration if is_active_set else 1.0


def _newton(site: Site, sampled: bool = False) -> Directions:
    if site.support is None:
        return LBFGS(Exact(site.objective, site.point.theta, sampled=sampled), site)
    return ActiveSet(site, sampled)


def _newton_by_rows(site: Site) -> Directions:
    swept = FewRowsNewton(site)
    is_large = site.support is not None and len(site.support.cells) > tuning.MAX_FACTOR_SIZE
    return swept if swept.has_settled or is_large else ActiveSet(site)


def _quasi_newton(curvature: type, site: Site) -> Directions:
    if site.support is None:
        return LBFGS(curvature(site.objective, site.point.theta), site)
    return ProximalLBFGS(site, has_blocks=curvature is ClassBlocks)


def _has_few_rows(shape: Shape) -> bool:
    objective, penalty = shape.objective, shape.objective.penalty
    if shape.is_smooth or not penalty.grouped or penalty.is_free[: objective.basis.n_columns].any():
        return False
    is_dense = objective.data.is_in_memory and not objective.summary.is_sparse
    return is_dense and shape.n_rows < min(shape.n_entries, tuning.SMALLEST_SAMPLE)


def has_factor(shape: Shape) -> bool:
    return shape.n_entries <= tuning.MAX_FACTOR_SIZE


def exact_work(shape: Shape) -> float:
    size, passing = shape.n_entries, shape.iteration_work - tuning.PYTHON_COST
    if shape.objective.has_free_hessian:
        return cholesky_cost(size)
    row_work = size * (size * (1 + 1 / shape.n_classes) / 2 + 3 * tuning.MEMORY_COST)
    return (
        passing
        + shape.n_rows * min(row_work * shape.sparse_share, shape.pairs_work)
        + cholesky_cost(size)
    )


def _sampled_work(shape: Shape) -> float:
    sample = shape._replace(n_rows=sample_size(shape.n_entries))
    return shape.iteration_work + exact_work(sample)


def _sampling_pays(shape: Shape) -> bool:
    return has_factor(shape) and tuning.PAYBACK * _sampled_work(shape) < exact_work(shape)


def _solve_work(shape: Shape) -> float:
    """A ridge reads the factor once. A lasso also changes it and the matrix, several times."""
    return tuning.MEMORY_COST * shape.n_entries**2 * (1 if shape.is_smooth else 6)


def _sparse_pairs(shape: Shape) -> float:
    """Pairs of values that share a row."""
    return (shape.objective.summary.n_bytes / 12) ** 2 / shape.n_rows


def _has_blocks(shape: Shape) -> bool:
    d, K = shape.n_terms, shape.n_classes
    if shape.is_sparse_lasso:
        return shape.fits(12 * min(_sparse_pairs(shape), shape.n_entries**2 / K))
    return d <= tuning.MAX_FACTOR_SIZE and shape.fits(8 * K * d * d)


def _blocks_work(shape: Shape) -> float:
    d, n_rows = shape.n_terms, min(shape.n_rows, sample_size(shape.n_terms // 2))
    dense = (1 if shape.n_classes == 2 else shape.n_classes) * (
        n_rows * d * (d + 32) / 2 + cholesky_cost(d)
    )
    sparse = tuning.SPARSE_PAIR_COST * _sparse_pairs(shape)
    return 2 * shape.iteration_work + (sparse if shape.is_sparse_lasso else dense)


def _has_weak_terms(shape: Shape) -> bool:
    is_too_large = shape.is_smooth and not has_factor(shape)
    return is_too_large and _has_blocks(shape) and 2 * shape.n_classes <= tuning.WEAK_ENTRIES


def _weak_terms_work(shape: Shape) -> float:
    weak = shape._replace(n_entries=tuning.WEAK_ENTRIES, sparse_share=1.0, pairs_work=math.inf)
    return _blocks_work(shape) + exact_work(weak)


def _sweeps_work(shape: Shape) -> float:
    values = shape.n_entries**2 / shape.n_classes / 2  # in float32
    if shape.is_sparse_lasso:  # without groups, few of a row's pairs are in any one class's support
        values = min(_sparse_pairs(shape), 2 * values) * shape.objective.penalty.grouped
    if shape.is_smooth:
        return tuning.MEMORY_COST * values
    return tuning.SWEEPS * tuning.MEMORY_COST * values + _proximal_work(shape)


def _proximal_work(shape: Shape) -> float:
    """A lasso's two loops run in NumPy, over the whole history."""
    if shape.is_smooth:
        return 0.0
    return 10 * (tuning.PYTHON_COST + tuning.PARAMETER_COST * shape.n_entries)


def _has_axes(shape: Shape) -> bool:
    is_quick = tuning.EIGH_COST * shape.n_terms**3 <= cholesky_cost(tuning.MAX_FACTOR_SIZE)
    is_tall = 1 < shape.n_terms < shape.n_rows / tuning.ROWS_PER_PARAMETER
    return shape.is_smooth and shape.objective.basis.has_intercept and is_quick and is_tall


def _axes_work(shape: Shape) -> float:
    cubes = 2 * tuning.ROWS_PER_PARAMETER + tuning.EIGH_COST
    return 2 * shape.iteration_work + cubes * shape.n_terms**3


def _has_border(shape: Shape) -> bool:
    if not shape.is_sparse_ridge:
        return False
    width = len(shape.objective.common_terms())
    return width > 1 and shape.fits(
        8 * width * (2 * shape.n_terms * shape.n_classes + shape.n_rows)
    )


def _border_work(shape: Shape) -> float:
    return (2 + len(shape.objective.common_terms()) / 16) * shape.iteration_work


def _diagonal_work(shape: Shape) -> float:
    return 2 * shape.iteration_work


METHODS = (  # in order of preference; the last always applies
    Method(
        "few rows",
        _newton_by_rows,
        _has_few_rows,
        _diagonal_work,
        spans_classes=True,
        is_exact=True,
    ),
    Method(
        "exact Hessian",
        _newton,
        has_factor,
        exact_work,
        _solve_work,
        spans_classes=True,
        is_exact=True,
    ),
    Method(
        "weak terms and blocks",
        partial(_quasi_newton, WeakTermsAndBlocks),
        _has_weak_terms,
        _weak_terms_work,
        lambda shape: _sweeps_work(shape) + tuning.MEMORY_COST * tuning.WEAK_ENTRIES**2,
        spans_classes=True,
    ),
    Method(
        "class blocks", partial(_quasi_newton, ClassBlocks), _has_blocks, _blocks_work, _sweeps_work
    ),
    Method("shared axes", partial(_quasi_newton, SharedAxes), _has_axes, _axes_work),
    Method("bordered diagonal", partial(_quasi_newton, Bordered), _has_border, _border_work),
    Method(
        "diagonal", partial(_quasi_newton, Diagonal), lambda _: True, _diagonal_work, _proximal_work
    ),
)
