"""The variances that a sandwich cannot estimate, which are made NaN.

A sandwich learns from how its units differ. A unit is a cluster, or a row of shares. If some mix of
the terms is zero outside one unit, as for a level that lies in one cluster, the fit leaves that
unit no residual along it. The sandwich then gives that direction no variance, whatever it has.

Such a direction has all its information in one unit: it is an eigenvector of that unit's part of
the information, against the whole, with eigenvalue one. A unit's eigenvalues add up to its
leverage, so no more units need a close look than there are terms.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from ...errors import warn
from ...jit.threads import batches
from ...rows.rows import Rows
from ...solver.objective import Objective
from ...types import Array
from ..likelihood import unpenalised_loss
from .sampling_design import Sampling
from .shares import Shares, observations

_ALL = 0.99  # of a direction's information: the sandwich would see 1% of its variance
_MATERIAL = 1e-4  # of an estimate's model-based variance; clustering can multiply it by thousands
_ROUNDING = 1e-13  # of the largest variance
_VALUES_AT_ONCE = 1 << 20

_OF_CLUSTERS = (
    "Some standard errors are NaN, because the clusters cannot estimate them: a level or a group "
    "lies in one cluster, or its clusters agree exactly. Merge it with another."
)
_OF_SHARES = (
    "Some standard errors are NaN, because the rows of shares cannot estimate them: a level has "
    "one row, or its rows agree exactly. Merge it with another."
)


class BlindSpots(NamedTuple):
    """Here a Jacobian is (estimates, classes, terms), by theta."""

    whiten: Array  # its columns are directions of theta that each have one unit of information
    axes: Array  # the unseen directions, as orthonormal mixes of those
    owners: Array  # the unit that each lies in
    least_variance: float  # along a direction of length one; less is rounding error
    reason: str

    @property
    def directions(self) -> Array:
        return self.whiten @ self.axes

    def are_in(self, jacobian: Array, seen: Array | float = 0.0) -> Array:
        """Tell which estimates move along an unseen direction, beyond what is `seen` otherwise."""
        if not len(self.owners):
            return np.full(len(jacobian), False)
        whitened = np.tensordot(jacobian, self.whiten, 1)
        unseen = np.tensordot(whitened, self.axes, 1) - seen
        return np.asarray(_squares(unseen) > _MATERIAL * _squares(whitened))

    def are_zero(self, jacobian: Array, variances: Array) -> Array:
        """Tell which variances vanish, although their estimates depend on the coefficients."""
        return np.asarray(variances < self.least_variance * _squares(jacobian))

    def are_in_span(self, mixes: Array) -> bool:
        """Tell whether any combination of these mixes of the terms moves in an unseen direction."""
        if not len(self.owners):
            return False
        span = np.linalg.qr((mixes @ self.whiten).T)[0]
        return bool(np.linalg.norm(span.T @ self.axes, 2) ** 2 > _MATERIAL)

    def hide(self, variances: Array, is_unknown: Array) -> Array:
        """Return the variances with NaN for those unknown, and warn if there are any."""
        if is_unknown.any():
            warn(self.reason)
        return np.where(is_unknown, np.nan, variances)


def _squares(jacobian: Array) -> Array:
    return np.einsum("ikj,ikj->i", jacobian, jacobian)


def find_blind_spots(
    loss: Objective, theta: Array, covariance: Array, units: Sampling | Shares
) -> BlindSpots:
    """`loss` is on well-conditioned terms, which `theta` and the result belong to."""
    information = np.einsum("kjkl->jl", loss.hessian(theta))
    whiten = solve_triangular(np.linalg.cholesky(information), np.eye(len(theta)), lower=True).T
    coef = loss.to_user_units(theta)
    found = loss.data.total(_lone_axes, coef, loss.to_user_units(whiten), units)
    largest = max(np.einsum("kjkj->kj", covariance).max(), 1 / loss.summary.weight)
    return BlindSpots(
        whiten=whiten,
        axes=np.reshape([axis for _, axis in found], (-1, len(theta))).T,
        owners=np.array([owner for owner, _ in found], np.intp),
        least_variance=_ROUNDING * largest,
        reason=_OF_CLUSTERS if isinstance(units, Sampling) else _OF_SHARES,
    )


def unit_numbers(rows: Rows, sampling: Sampling | None) -> Array:
    """Return each row's unit. Without clusters, it is the row itself."""
    if sampling is None:
        return rows.first_row + np.arange(len(rows.weights))
    return sampling.units


def _lone_axes(
    rows: Rows, coef: Array, whiten: Array, units: Sampling | Shares
) -> list[tuple[int, Array]]:
    """Return each unseen direction after its unit. `coef` and `whiten` are for the raw columns."""
    curvatures = np.empty(len(rows.weights))
    leverages = np.empty(len(rows.weights))
    for start, stop in batches(len(curvatures), _VALUES_AT_ONCE / max(coef.shape)):
        run = slice(start, stop)
        offset = 0 if rows.offset is None else rows.offset[run]
        p = softmax(rows.X[run] @ coef[:-1] + coef[-1] + offset, axis=1)
        curvatures[run] = rows.weights[run] * np.einsum("ik,ik->i", p, 1 - p)
        whitened = rows.X[run] @ whiten[:-1] + whiten[-1]
        leverages[run] = curvatures[run] * np.einsum("ij,ij->i", whitened, whitened)
    if isinstance(units, Shares):
        leverages[observations(rows, units).is_count] = 0
    numbers = unit_numbers(rows, units if isinstance(units, Sampling) else None)
    found = []
    for unit in np.flatnonzero(np.bincount(numbers - rows.first_row, leverages) > _ALL):
        members = np.flatnonzero(numbers == rows.first_row + unit)
        root = _root_of_information(replace(rows, weights=curvatures).take(members), whiten)
        product = root @ root.T
        if np.linalg.norm(product) > _ALL:  # this bounds the eigenvalues, and is much quicker
            parts, vectors = np.linalg.eigh(product)
            axes = vectors[:, parts > _ALL].T @ root / np.sqrt(parts[parts > _ALL, None])
            found += [(numbers[members[0]], axis) for axis in axes]
    return found


def _root_of_information(rows: Rows, whiten: Array) -> Array:
    """Return an R with few rows, such that R^T R is the weighted Gram matrix in whitened terms."""
    own = unpenalised_loss(rows, rows.targets.n_classes)
    varying = np.flatnonzero(own.summary.spread)
    if len(rows.weights) <= len(varying) + 1:
        return np.sqrt(rows.weights)[:, None] * (rows.X @ whiten[:-1] + whiten[-1])
    # With a term for each cluster, only a few of the columns vary within one.
    constants = np.where(own.summary.spread, 0, own.summary.mean)
    own = own.restricted(np.append(varying, len(constants)))
    in_own_columns = np.vstack([whiten[varying], constants @ whiten[:-1] + whiten[-1]])
    sizes, axes = np.linalg.eigh(own.gram())
    return (axes * np.sqrt(sizes.clip(0))).T @ own.basis.from_user_units(in_own_columns)
