"""Sums over rows that make the Hessian, or a part or an estimate of it.

A row's curvature in class k is h_ik = w_i p_ik (1 - p_ik). From the cheapest sums to the dearest:

    diagonal.py        sum h x and sum h x^2
    sampled.py         each class's block, sum h x x^T, from a sample of the rows
    sparse_blocks.py   those blocks on only some terms
    exact.py           the Hessian itself, with the blocks between classes
"""

from .diagonal import moments
from .exact import Entries, gradient_and_hessian, gram, hessian_sums
from .sampled import class_blocks, n_blocks, pooled_block
from .sparse_blocks import borders, support_blocks

__all__ = [
    "Entries",
    "borders",
    "class_blocks",
    "gradient_and_hessian",
    "gram",
    "hessian_sums",
    "moments",
    "n_blocks",
    "pooled_block",
    "support_blocks",
]
