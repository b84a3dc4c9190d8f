"""The table of methods: when each applies, what it costs and how it is built.

To add one, subclass `Directions`, and give it a row in `METHODS`. The first row that applies and is
affordable is chosen, so put a new one first to try it. `point.gradient` leaves out the lasso, so a
method that does not handle one must apply only if `shape.is_smooth`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..data.curvature import n_blocks
from ..lazy import cached_property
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
    common_terms,
    sample_size,
)
from .directions import BuildContext, Directions
from .few_rows import FewRowsNewton
from .hessian_plan import plan_dense_hessian, plan_hessian
from .lbfgs import LBFGS
from .objective import Objective
from .proximal import ProximalLBFGS
from .support import Support


@dataclass
class Shape:
    """What a method is chosen by. A ridge's never changes, so it keeps what it has worked out."""

    objective: Objective
    n_entries: int  # of theta, that may move
    hessian_row_work: float  # to add one row to their exact Hessian

    @classmethod
    def of(cls, objective: Objective, support: Support | None) -> Self:
        """Without a support, every term moves in all classes but one."""
        if support is not None:
            plan = objective.hessian_plan(support.entries)
            return cls(objective, len(support.cells), plan.row_work)
        d, K = objective.shape
        plan = plan_hessian(objective.summary, np.full(d, K - 1), K - 1)
        return cls(objective, d * (K - 1), plan.row_work)

    @classmethod
    def of_dense_terms(cls, objective: Objective, n_terms: int) -> Self:
        """For only so many terms, supposing that every row stores them."""
        n_entries = n_terms * objective.shape[1]
        return cls(objective, n_entries, plan_dense_hessian(objective.summary, n_entries).row_work)

    @property
    def n_rows(self) -> int:
        return self.objective.summary.n_rows

    @property
    def n_terms(self) -> int:
        return self.objective.shape[0]

    @property
    def n_classes(self) -> int:
        return self.objective.shape[1]

    @property
    def is_smooth(self) -> bool:
        return self.objective.penalty.is_smooth

    @property
    def is_sparse(self) -> bool:
        return self.objective.summary.is_sparse

    @cached_property
    def pass_work(self) -> float:
        """A pass, and the arithmetic on the model around it."""
        arithmetic = tuning.PARAMETER_COST * self.n_terms * self.n_classes
        return self.objective.reading_work + self.objective.summary.pass_work + arithmetic

    @cached_property
    def iteration_work(self) -> float:
        return self.pass_work + tuning.PYTHON_COST

    @cached_property
    def build_works(self) -> dict["Method", float]:
        """Each method that applies, best first, and the work of building it."""
        return {method: method.build_work(self) for method in METHODS if method.applies(self)}

    def has_room_for(self, n_bytes: float) -> bool:
        return n_bytes <= max(tuning.BLOCKS_BYTES, self.objective.summary.n_bytes)


@dataclass(frozen=True, eq=False)  # each row is hashed often, and is equal only to itself
class Method:
    name: str
    build: Callable[[BuildContext], Directions]
    applies: Callable[[Shape], bool]
    build_work: Callable[[Shape], float]
    direction_work: Callable[[Shape], float] = lambda _: 0.0
    spans_classes: bool = False  # its curvature has terms between one class and another
    is_exact: bool = False  # its first direction is Newton's


class Prices(NamedTuple):
    """In iterations of the present method."""

    costs: dict[Method, float]  # to build each method that applies, best first
    budget_per_pass: float  # what each pass so far adds to the budget for that


def price(shape: Shape, present: Method | None) -> Prices:
    iteration = shape.iteration_work + (present.direction_work(shape) if present else 0)
    costs = {method: work / iteration for method, work in shape.build_works.items()}
    # A lasso's exact directions add nothing to the budget, or else they would pay for their own
    # Hessian however large the support grew.
    if present and present.is_exact and not shape.is_smooth:
        return Prices(costs, shape.iteration_work / iteration)
    return Prices(costs, 1.0)


# Few rows.


def _has_few_rows(shape: Shape) -> bool:
    objective = shape.objective
    if shape.is_smooth or not objective.penalty.grouped or objective.has_free_columns:
        return False
    is_dense = objective.data.is_in_memory and not shape.is_sparse
    return is_dense and shape.n_rows < min(shape.n_entries, tuning.SMALLEST_SAMPLE)


def _newton_by_rows(context: BuildContext) -> Directions:
    assert context.support is not None
    swept = FewRowsNewton(context)
    if swept.has_settled or len(context.support.cells) > tuning.MAX_FACTOR_SIZE:
        return swept
    return ActiveSet(context)


# The exact Hessian.


def has_factor(shape: Shape) -> bool:
    return shape.n_entries <= tuning.MAX_FACTOR_SIZE


def exact_work(shape: Shape) -> float:
    factorising = cholesky_cost(shape.n_entries)
    if shape.objective.reads_hessian_ahead:
        return factorising
    return shape.pass_work + shape.n_rows * shape.hessian_row_work + factorising


def _factor_work(shape: Shape) -> float:
    """A ridge reads the factor once. A lasso also changes it and the matrix, several times."""
    return tuning.MEMORY_COST * shape.n_entries**2 * (1 if shape.is_smooth else 6)


def _newton(context: BuildContext) -> Directions:
    if context.support is None:
        return _lbfgs(Exact, context)
    return ActiveSet(context)


# Weak terms and blocks.


def _has_weak_terms(shape: Shape) -> bool:
    has_room_for_several = 2 * shape.n_classes <= tuning.SMALL_MODEL
    if not (shape.is_smooth and has_room_for_several) or has_factor(shape):
        return False
    objective = shape.objective
    weakest_ridge = objective.penalty.ridge[: objective.basis.n_columns].min()
    is_nearly_negligible = weakest_ridge < 100 * tuning.NEGLIGIBLE * objective.summary.weight
    return is_nearly_negligible and _has_blocks(shape)


def _weak_terms_work(shape: Shape) -> float:
    weak = Shape.of_dense_terms(shape.objective, tuning.SMALL_MODEL // shape.n_classes)
    return _blocks_work(shape) + exact_work(weak)


def _weak_terms_direction_work(shape: Shape) -> float:
    return _blocks_direction_work(shape) + tuning.MEMORY_COST * tuning.SMALL_MODEL**2


# Class blocks. A sparse lasso's are sparse.


def _stored_pairs(shape: Shape) -> float:
    """Return about how many pairs of values share a row."""
    n_values = shape.objective.summary.n_bytes / 12
    return n_values**2 / shape.n_rows


def _has_blocks(shape: Shape) -> bool:
    d = shape.n_terms
    if shape.is_sparse and not shape.is_smooth:
        n_values = min(_stored_pairs(shape), shape.n_entries**2 / shape.n_classes)
        return shape.has_room_for(12 * n_values)
    return d <= tuning.MAX_FACTOR_SIZE and shape.has_room_for(8 * shape.n_classes * d * d)


def _blocks_work(shape: Shape) -> float:
    if shape.is_sparse and not shape.is_smooth:
        return _two_iterations(shape) + tuning.SPARSE_PAIR_COST * _stored_pairs(shape)
    d = shape.n_terms
    n_rows = min(shape.n_rows, sample_size(d // 2))
    one_block = n_rows * d * (d + 32) / 2 + cholesky_cost(d)
    return _two_iterations(shape) + n_blocks(shape.n_classes) * one_block


def _blocks_direction_work(shape: Shape) -> float:
    n_values = shape.n_entries**2 / shape.n_classes / 2  # in float32
    if shape.is_smooth:
        return tuning.MEMORY_COST * n_values
    if shape.is_sparse and shape.objective.penalty.grouped:
        n_values = min(_stored_pairs(shape), 2 * n_values)
    elif shape.is_sparse:  # few of a row's pairs are in any one class's support
        n_values = 0
    return tuning.SWEEPS * tuning.MEMORY_COST * n_values + _two_loops_work(shape)


def _class_blocks(context: BuildContext) -> Directions:
    if context.support is None:
        return _lbfgs(ClassBlocks, context)
    return ProximalLBFGS(context, has_blocks=True)


# Shared axes.


def _has_axes(shape: Shape) -> bool:
    is_quick = tuning.EIGH_COST * shape.n_terms**3 <= cholesky_cost(tuning.MAX_FACTOR_SIZE)
    is_tall = 1 < shape.n_terms < shape.n_rows / tuning.ROWS_PER_PARAMETER
    has_classes_to_share = shape.n_classes > 2 and shape.objective.basis.has_intercept
    return shape.is_smooth and has_classes_to_share and is_quick and is_tall


def _axes_work(shape: Shape) -> float:
    cubes = 2 * tuning.ROWS_PER_PARAMETER + tuning.EIGH_COST
    return _two_iterations(shape) + cubes * shape.n_terms**3


# The bordered diagonal, and the plain one.


def _has_border(shape: Shape) -> bool:
    if not (shape.is_sparse and shape.is_smooth):
        return False
    width = len(common_terms(shape.objective))
    return width > 1 and shape.has_room_for(16 * width * shape.n_terms * shape.n_classes)


def _border_work(shape: Shape) -> float:
    return (2 + len(common_terms(shape.objective)) / 16) * shape.iteration_work


def _two_iterations(shape: Shape) -> float:
    """What the diagonal costs, which every partial curvature includes."""
    return 2 * shape.iteration_work


def _two_loops_work(shape: Shape) -> float:
    """A lasso's L-BFGS runs in NumPy, over the whole history."""
    if shape.is_smooth:
        return 0.0
    return 10 * (tuning.PYTHON_COST + tuning.PARAMETER_COST * shape.n_entries)


def _diagonal(context: BuildContext) -> Directions:
    if context.support is None:
        return _lbfgs(Diagonal, context)
    return ProximalLBFGS(context, has_blocks=False)


def _lbfgs(curvature: type, context: BuildContext) -> Directions:
    return LBFGS(curvature(context.objective, context.point.theta), context)


EXACT_HESSIAN = Method(
    name="exact Hessian",
    build=_newton,
    applies=has_factor,
    build_work=exact_work,
    direction_work=_factor_work,
    spans_classes=True,
    is_exact=True,
)
METHODS = (  # in order of preference; the last always applies
    Method(
        name="few rows",
        build=_newton_by_rows,
        applies=_has_few_rows,
        build_work=_two_iterations,
        spans_classes=True,
        is_exact=True,
    ),
    EXACT_HESSIAN,
    Method(
        name="weak terms and blocks",
        build=partial(_lbfgs, WeakTermsAndBlocks),
        applies=_has_weak_terms,
        build_work=_weak_terms_work,
        direction_work=_weak_terms_direction_work,
        spans_classes=True,
    ),
    Method(
        name="class blocks",
        build=_class_blocks,
        applies=_has_blocks,
        build_work=_blocks_work,
        direction_work=_blocks_direction_work,
    ),
    Method(
        name="shared axes",
        build=partial(_lbfgs, SharedAxes),
        applies=_has_axes,
        build_work=_axes_work,
    ),
    Method(
        name="bordered diagonal",
        build=partial(_lbfgs, Bordered),
        applies=_has_border,
        build_work=_border_work,
    ),
    Method(
        name="diagonal",
        build=_diagonal,
        applies=lambda _: True,
        build_work=_two_iterations,
        direction_work=_two_loops_work,
    ),
)
