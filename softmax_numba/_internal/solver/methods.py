"""A table of methods for a ridge, and one for a lasso: when each applies, its cost and its making.

To add one, subclass `Directions`, and give it a row in `RIDGE_METHODS` or `LASSO_METHODS`. The
first row that applies and is affordable is chosen, so put a new one first to try it.
`point.gradient` leaves out the lasso. No penalty at all counts as a ridge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..jit.threads import cached_property
from ..rows.exact_hessian import n_blocks
from ..types import Array
from . import tuning
from .directions import BuildContext, Directions
from .lasso.active_set import ActiveSet
from .lasso.few_rows import FewRowsNewton
from .lasso.proximal import ProximalLBFGS
from .lasso.support import Support
from .objective import Objective, plan_dense_hessian, plan_hessian, stored_shares
from .ridge.curvature import (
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
from .ridge.lbfgs import LBFGS

_BORDER_SHARE = 0.5  # of the curvature, that the common terms must have


@dataclass
class Shape:
    """What a method is chosen by. A ridge's never changes, so it keeps what it has worked out."""

    objective: Objective
    methods: tuple["Method", ...]  # to choose among
    n_entries: int  # of theta, that may move
    hessian_row_work: float  # to add one row to their exact Hessian

    @classmethod
    def of(cls, objective: Objective, support: Support | None) -> Self:
        """Only a lasso has a support. A ridge moves every term in all classes but one."""
        if support is not None:
            plan = objective.hessian_plan(support.entries)
            return cls(objective, LASSO_METHODS, len(support.cells), plan.row_work)
        d, K = objective.shape
        plan = plan_hessian(objective.summary, np.full(d, K - 1), K - 1)
        return cls(objective, RIDGE_METHODS, d * (K - 1), plan.row_work)

    @classmethod
    def of_dense_terms(cls, objective: Objective, n_terms: int) -> Self:
        """For the price of a Hessian on only so many terms, if every row stores them."""
        n_entries = n_terms * objective.shape[1]
        return cls(
            objective, (), n_entries, plan_dense_hessian(objective.summary, n_entries).row_work
        )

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
        return {row: row.build_work(self) for row in self.methods if row.applies(self)}

    @cached_property
    def common_terms(self) -> Array:
        return common_terms(self.objective)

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
    # Whether its directions' work adds to the budget for curvature. A lasso's exact ones would pay
    # for their own Hessian, however large the support grew.
    earns_budget: bool = True


class Prices(NamedTuple):
    """In iterations of the present method."""

    costs: dict[Method, float]  # to build each method that applies, best first
    budget_per_pass: float  # what each pass so far adds to the budget for that


def price(shape: Shape, present: Method | None) -> Prices:
    iteration = shape.iteration_work + (present.direction_work(shape) if present else 0)
    costs = {method: work / iteration for method, work in shape.build_works.items()}
    if present and not present.earns_budget:
        return Prices(costs, shape.iteration_work / iteration)
    return Prices(costs, 1.0)


# Work that both tables count.


def has_factor(shape: Shape) -> bool:
    return shape.n_entries <= tuning.MAX_FACTOR_SIZE


def exact_work(shape: Shape) -> float:
    factorising = cholesky_cost(shape.n_entries)
    if shape.objective.reads_hessian_ahead:
        return factorising
    return shape.pass_work + shape.n_rows * shape.hessian_row_work + factorising


def _factor_work(shape: Shape) -> float:
    """Reading the exact Hessian's factor once."""
    return tuning.MEMORY_COST * shape.n_entries**2


def _two_iterations(shape: Shape) -> float:
    """What the diagonal costs, which every partial curvature includes."""
    return 2 * shape.iteration_work


def _has_blocks(shape: Shape) -> bool:
    d = shape.n_terms
    return d <= tuning.MAX_FACTOR_SIZE and shape.has_room_for(8 * shape.n_classes * d * d)


def _blocks_work(shape: Shape) -> float:
    d = shape.n_terms
    n_rows = min(shape.n_rows, sample_size(d // 2))
    one_block = n_rows * d * (d + 32) / 2 + cholesky_cost(d)
    return _two_iterations(shape) + n_blocks(shape.n_classes) * one_block


def _blocks_size(shape: Shape) -> float:
    """In float64 values. The blocks are in float32."""
    return shape.n_entries**2 / shape.n_classes / 2


# A ridge. Every method is L-BFGS, from some curvature.


def _lbfgs(curvature: type, context: BuildContext) -> Directions:
    return LBFGS(curvature(context.objective, context.point.theta), context)


def _newton(context: BuildContext) -> Directions:
    return LBFGS(Exact(context.objective.reduced_hessian(context.point.theta)), context)


def _has_weak_terms(shape: Shape) -> bool:
    has_room_for_several = 2 * shape.n_classes <= tuning.SMALL_MODEL
    if not has_room_for_several or has_factor(shape):
        return False
    objective = shape.objective
    weakest_ridge = objective.penalty.ridge[: objective.basis.n_columns].min()
    is_nearly_negligible = weakest_ridge < 100 * tuning.NEGLIGIBLE * objective.summary.weight
    return is_nearly_negligible and _has_blocks(shape)


def _weak_terms_work(shape: Shape) -> float:
    weak = Shape.of_dense_terms(shape.objective, tuning.SMALL_MODEL // shape.n_classes)
    return _blocks_work(shape) + exact_work(weak)


def _weak_terms_direction_work(shape: Shape) -> float:
    return tuning.MEMORY_COST * (_blocks_size(shape) + tuning.SMALL_MODEL**2)


def _has_axes(shape: Shape) -> bool:
    is_quick = tuning.EIGH_COST * shape.n_terms**3 <= cholesky_cost(tuning.MAX_FACTOR_SIZE)
    is_tall = 1 < shape.n_terms < shape.n_rows / tuning.ROWS_PER_PARAMETER
    has_classes_to_share = shape.n_classes > 2 and shape.objective.basis.has_intercept
    return has_classes_to_share and is_quick and is_tall


def _axes_work(shape: Shape) -> float:
    cubes = 2 * tuning.ROWS_PER_PARAMETER + tuning.EIGH_COST
    return _two_iterations(shape) + cubes * shape.n_terms**3


def _has_border(shape: Shape) -> bool:
    """In text the common words are too small a part of a row for their block to save steps."""
    if not shape.is_sparse:
        return False
    common = shape.common_terms
    objective = shape.objective
    # Terms have equal mean squares, so a column's curvature against its ridge is this.
    is_used = objective.basis.scale > 0
    ridges = objective.penalty.ridge[: len(is_used), 0]
    curvatures = is_used / (ridges + tuning.NEGLIGIBLE * objective.summary.weight)
    of_common = curvatures[common[common < len(is_used)]].sum()
    has_room = shape.has_room_for(16 * len(common) * shape.n_terms * shape.n_classes)
    return has_room and len(common) > 1 and of_common > _BORDER_SHARE * curvatures.sum()


def _border_work(shape: Shape) -> float:
    """Each stored value is multiplied by each common one in its row."""
    summary = shape.objective.summary
    common_in_a_row = stored_shares(summary, shape.n_terms)[shape.common_terms].sum()
    n_products = summary.n_stored.sum() * common_in_a_row
    return _two_iterations(shape) + 10 * n_products * (n_blocks(shape.n_classes) + 3)


EXACT_HESSIAN = Method(
    name="exact Hessian",
    build=_newton,
    applies=has_factor,
    build_work=exact_work,
    direction_work=_factor_work,
    spans_classes=True,
    is_exact=True,
)
RIDGE_METHODS = (  # in order of preference; the last always applies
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
        build=partial(_lbfgs, ClassBlocks),
        applies=_has_blocks,
        build_work=_blocks_work,
        direction_work=lambda shape: tuning.MEMORY_COST * _blocks_size(shape),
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
        build=partial(_lbfgs, Diagonal),
        applies=lambda _: True,
        build_work=_two_iterations,
    ),
)


# A lasso. Its class blocks are sparse if X is.


def _has_few_rows(shape: Shape) -> bool:
    objective = shape.objective
    if not objective.penalty.grouped or objective.has_free_columns:
        return False
    is_dense = objective.data.is_in_memory and not shape.is_sparse
    return is_dense and shape.n_rows < min(shape.n_entries, tuning.SMALLEST_SAMPLE)


def _newton_by_rows(context: BuildContext) -> Directions:
    assert context.support is not None
    swept = FewRowsNewton(context)
    if swept.has_settled or len(context.support.cells) > tuning.MAX_FACTOR_SIZE:
        return swept
    return ActiveSet(context)


def _stored_pairs(shape: Shape) -> float:
    """Return about how many pairs of values share a row."""
    n_values = shape.objective.summary.n_bytes / 12
    return n_values**2 / shape.n_rows


def _has_lasso_blocks(shape: Shape) -> bool:
    if not shape.is_sparse:
        return _has_blocks(shape)
    return shape.has_room_for(12 * min(_stored_pairs(shape), 2 * _blocks_size(shape)))


def _lasso_blocks_work(shape: Shape) -> float:
    if not shape.is_sparse:
        return _blocks_work(shape)
    return _two_iterations(shape) + tuning.SPARSE_PAIR_COST * _stored_pairs(shape)


def _sweeps_work(shape: Shape) -> float:
    n_values = _blocks_size(shape)
    if shape.is_sparse and shape.objective.penalty.grouped:
        n_values = min(_stored_pairs(shape), 2 * n_values)
    elif shape.is_sparse:  # few of a row's pairs are in any one class's support
        n_values = 0
    return tuning.SWEEPS * tuning.MEMORY_COST * n_values + _two_loops_work(shape)


def _two_loops_work(shape: Shape) -> float:
    """A lasso's L-BFGS runs in NumPy, over the whole history."""
    return 10 * (tuning.PYTHON_COST + tuning.PARAMETER_COST * shape.n_entries)


ACTIVE_SET = Method(
    name="exact Hessian",
    build=ActiveSet,
    applies=has_factor,
    build_work=exact_work,
    direction_work=lambda shape: 6 * _factor_work(shape),  # it also changes the factor and matrix
    spans_classes=True,
    is_exact=True,
    earns_budget=False,
)
LASSO_METHODS = (  # as above
    Method(
        name="few rows",
        build=_newton_by_rows,
        applies=_has_few_rows,
        build_work=_two_iterations,
        spans_classes=True,
        is_exact=True,
        earns_budget=False,
    ),
    ACTIVE_SET,
    Method(
        name="class blocks",
        build=partial(ProximalLBFGS, has_blocks=True),
        applies=_has_lasso_blocks,
        build_work=_lasso_blocks_work,
        direction_work=_sweeps_work,
    ),
    Method(
        name="diagonal",
        build=partial(ProximalLBFGS, has_blocks=False),
        applies=lambda _: True,
        build_work=_two_iterations,
        direction_work=_two_loops_work,
    ),
)
