"""Random rows in every form that a pass takes, with their terms and scores by NumPy."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from softmax_numba._internal.rows.basis import Basis
from softmax_numba._internal.rows.rows import Rows, Targets

# Rows, columns and classes: either side of a vector, a block and a part; narrow and wide; and with
# few classes or enough for BLAS.
SHAPES = [(1, 1, 2), (7, 8, 3), (255, 5, 4), (257, 17, 9), (97, 3, 25), (130, 45, 5), (2003, 12, 7)]
SHAPES += [(140, 42, 24)]
# Two classes have one score a row, and so their own loops.
TWO_CLASS_SHAPES = [(47, 7, 2), (49, 16, 2), (297, 53, 2), (4003, 12, 2)]
STORAGES = ["dense", "by column", "sparse"]
PRECISIONS = [(np.float64, 1e-10), (np.float32, 2e-3)]  # each with its tolerance


class Problem(NamedTuple):
    rows: Rows
    basis: Basis
    theta: np.ndarray
    Z: np.ndarray  # the terms
    scores: np.ndarray

    @property
    def P(self):
        return softmax(self.scores, axis=1)

    @property
    def Y(self):
        return self.rows.targets.probabilities()

    @property
    def w(self):
        return self.rows.weights[:, None]

    @property
    def h(self):
        return self.w * self.P * (1 - self.P)

    def hessian(self):
        """Indexed by class, term, class and term."""
        P = self.P
        covariances = self.w[:, :, None] * P[:, :, None] * (np.eye(P.shape[1]) - P[:, None, :])
        return np.einsum("ikc,ij,il->kjcl", covariances, self.Z, self.Z, optimize=True)


def make_rows(shape, storage, precision=np.float64, *, soft=None, intercept=True, offset=True):
    """Labels are soft if the number of columns is odd, unless `soft` says."""
    n, d, K = shape
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    shift = rng.normal(size=d)
    if storage == "sparse":
        X[:, 1:] *= X[:, 1:] > 0
        shift[1:] = 0  # only a full column can be shifted
    if storage == "float32":
        X = X.astype(np.float32)
    basis = Basis(shift, rng.random(d) + 0.5, intercept, precision)
    Z = np.column_stack([(X - shift) * basis.scale, np.ones(n)])[:, : basis.n_terms]
    stored = {"by column": np.asfortranarray, "sparse": sparse.csr_array}.get(storage, np.asarray)
    targets = Targets.of_labels(rng.integers(K, size=n), K)
    if d % 2 if soft is None else soft:
        targets = Targets(rng.dirichlet(np.ones(K), n).T.copy(), K)
    weights = rng.random(n)
    offsets = rng.normal(size=(n, K))
    rows = Rows(stored(X), targets, weights, offset=offsets if offset else None)
    theta = rng.normal(size=(basis.n_terms, K)) / np.sqrt(d)
    return Problem(rows, basis, theta, Z, Z @ theta + (offsets if offset else 0))
