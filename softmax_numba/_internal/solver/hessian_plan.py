"""Chooses between the two ways to sum an exact Hessian, by what each would cost."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ..data.curvature import hessian_sums
from ..data.pairs import hessian_by_pairs, n_pairs
from ..data.summary import Summary
from ..types import Array
from . import tuning


class HessianPlan(NamedTuple):
    job: Callable[..., tuple[Array, Array]]  # of (rows, basis, theta, entries)
    row_work: float  # for each row


def plan_dense_hessian(summary: Summary, size: int) -> HessianPlan:
    """Plan the Hessian on so many entries as a matrix product, which suits any rows."""
    # Half the matrix, the classes' own blocks once more, and three copies of the entries.
    work = size * (size * (1 + 1 / len(summary.class_weights)) / 2 + 3 * tuning.MEMORY_COST)
    return HessianPlan(hessian_sums, work)


def plan_hessian(summary: Summary, entries_a_term: Array, n_classes: int) -> HessianPlan:
    """Plan the Hessian on some entries of theta, which lie in `n_classes` of the classes."""
    plans = [plan_dense_hessian(summary, int(entries_a_term.sum()))]
    if summary.is_sparse:
        shares = stored_shares(summary, len(entries_a_term))
        # By pairs, every term in use has all the classes, wanted or not.
        used_shares = shares[entries_a_term > 0]
        if len(used_shares) * n_classes <= 1.5 * tuning.MAX_FACTOR_SIZE:
            plans.append(HessianPlan(hessian_by_pairs, _pairs_work(used_shares, n_classes)))
    return min(plans, key=attrgetter("row_work"))


def stored_shares(summary: Summary, n_terms: int) -> Array:
    """Return the share of the rows that store each term. They all store any intercept."""
    return np.append(summary.n_stored / summary.n_rows, 1.0)[:n_terms]


def _pairs_work(shares: Array, n_classes: int) -> float:
    """Pairs of terms that every row stores are a matrix product. Each other pair is a call."""
    run = n_pairs(n_classes)
    full_pairs = n_pairs(int(np.count_nonzero(shares == 1)))
    other_pairs = n_pairs(shares.sum()) - full_pairs
    return full_pairs * (2 * run + 20) + other_pairs * (5 * run + 100) + 30 * run + 500
