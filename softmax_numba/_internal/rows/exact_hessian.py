"""The exact Hessian on some entries of theta. `core/hessian.py` has the formula and the kernels."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..core import hessian
from ..types import Array
from .basis import Basis
from .rows import Rows

_BLOCK_LENGTH = 128  # rows in a Gram matrix: BLAS is slow with fewer, and more take memory


class Entries(NamedTuple):
    """Some entries of theta, in order of class."""

    terms: Array
    classes: Array
    starts: Array  # each class's first entry, and then the end

    @classmethod
    def of(cls, is_chosen: Array) -> Self:
        """Return the entries where a mask that is shaped like theta is true."""
        classes, terms = is_chosen.T.nonzero()
        return cls(terms.copy(), classes, classes.searchsorted(np.arange(is_chosen.shape[1] + 1)))


class HessianSums(NamedTuple):
    matrix: Array
    class_curvatures: Array  # each class's sum of w p (1 - p)


def new_grams(n_parts: int, size: int, widest: int, K: int, precision: type) -> hessian.Grams:
    """Return zeros for the sums on so many entries, of which one class has `widest` at most."""
    return hessian.Grams(
        between=np.zeros((n_parts, size, size if widest < size else 0), precision),
        within=np.zeros((n_parts, size, widest), precision),
        class_curvatures=np.zeros((n_parts, K), precision),
    )


def hessian_sums(rows: Rows, basis: Basis, theta: Array, entries: Entries) -> HessianSums:
    """Return the Hessian on some entries."""
    passes = rows.passes(basis)
    size = len(entries.terms)
    widest = int((entries.starts[1:] - entries.starts[:-1]).max())
    more_work = size * (size + widest) / 2
    n_parts = passes.count_parts(size * (size + widest), more_work)
    grams = new_grams(n_parts, size, widest, theta.shape[1], passes.precision)

    slots = lines = entries.terms
    n_used = 0
    if not passes.is_dense:  # only the terms in use are unpacked
        used, lines = np.unique(entries.terms, return_inverse=True)
        n_used = len(used)
        slots = np.full(len(theta), -1)
        slots[used] = np.arange(n_used)
    is_few_of_many = 4 * size < len(theta) and passes.is_dense  # a block holds them all
    blocks = passes.by_term(_BLOCK_LENGTH // 4 if is_few_of_many else _BLOCK_LENGTH, n_used)
    n_threads = min(n_parts, passes.threads(more_work))
    scratch = passes.scratch(n_threads, size, min(blocks.length, passes.n_rows))
    layout = hessian.Layout(lines, entries.starts)
    arguments = passes.arrange(theta), slots, layout, scratch, grams
    passes.run(hessian.hessian, n_parts, *arguments, more_work=more_work, blocks=blocks)

    matrix = np.empty((size, size))
    hessian.assemble(grams, entries.starts, matrix)
    return HessianSums(matrix, grams.class_curvatures.sum(axis=0, dtype=float))


class GradientAndHessian(NamedTuple):
    loss: float
    gradient: Array
    matrix: Array  # as in `HessianSums`
    class_curvatures: Array


def gradient_and_hessian(rows: Rows, basis: Basis, theta: Array) -> GradientAndHessian:
    """Return the loss with both its derivatives, for rows that are costly to read twice."""
    loss, gradient = rows.loss_gradient(basis, theta)
    every_entry = Entries.of(np.ones(theta.shape, bool))
    matrix, class_curvatures = hessian_sums(rows, basis, theta, every_entry)
    return GradientAndHessian(loss, gradient, matrix, class_curvatures)


def gram(rows: Rows, basis: Basis, sum_hessian: Callable[..., HessianSums]) -> Array:
    """Return sum w x x^T, which is four times the Hessian of two equally likely classes."""
    two_classes = replace(rows, targets=rows.targets._replace(n_classes=2), offset=None)
    theta = np.zeros((basis.n_terms, 2))
    second_class = Entries.of(np.tile([False, True], (basis.n_terms, 1)))
    return 4 * sum_hessian(two_classes, basis, theta, second_class).matrix


def n_blocks(n_classes: int) -> int:
    """Return how many classes have blocks of their own. Two classes have the same one."""
    return 1 if n_classes == 2 else n_classes
