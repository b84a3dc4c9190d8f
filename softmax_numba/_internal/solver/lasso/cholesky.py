"""Changing a Cholesky factor in size^2 work.

The factor is U[:size, :size], upper triangular, and U^T U is the matrix. The changes follow Gill,
Golub, Murray and Saunders (1974), "Methods for modifying matrix factorizations".
"""

import math

from ...core.factor import LEAST_PIVOT
from ...core.vectors import dot
from ...jit.blas import solve_upper
from ...jit.compile import helper
from ...jit.signatures import Grid, Vector


@helper
def append(U: Grid, size: int, column: Vector) -> None:
    """Add a last coordinate, given the matrix's `size` + 1 values for it. They are spoilt."""
    solve_upper(U, size, column, True)
    for i in range(size):
        U[i, size] = column[i]
    # A dependent coordinate leaves a pivot of rounding error, which may have either sign.
    pivot = abs(column[size] - dot(column[:size], column))
    floor = LEAST_PIVOT * column[size]
    U[size, size] = math.sqrt(pivot if pivot > floor else floor)


@helper
def delete(U: Grid, size: int, dropped: int, spare: Vector) -> None:
    """Take out one coordinate. Later ones move up by one, and its row is rotated into theirs."""
    for i in range(dropped + 1):
        tail = U[i, dropped:size]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for j in range(dropped, size - 1):
        spare[j] = U[dropped, j]
    for i in range(dropped, size - 1):
        source = U[i + 1, i + 1 : size]
        target = U[i, i:]
        rest = spare[i:]
        length = math.sqrt(source[0] * source[0] + rest[0] * rest[0])
        cosine = source[0] / length
        sine = rest[0] / length
        for j in range(len(source)):
            target[j] = cosine * source[j] + sine * rest[j]
            rest[j] = cosine * rest[j] - sine * source[j]


@helper
def update(U: Grid, size: int, plus: Vector, minus: Vector) -> bool:
    """Add plus plus^T - minus minus^T, spoiling both. Return False if a pivot vanishes.

    Each row takes in `plus` by a rotation, and then gives up `minus` by a hyperbolic one.
    """
    for i in range(size):
        row = U[i, i:size]
        added = plus[i:]
        taken = minus[i:]
        length = math.sqrt(row[0] * row[0] + added[0] * added[0])
        cosine = row[0] / length
        sine = added[0] / length
        shear = taken[0] / length
        if not shear * shear < 1 - 1e-12:
            return False
        shrink = math.sqrt(1 - shear * shear)
        stretch = 1 / shrink
        for j in range(len(row)):
            rotated = cosine * row[j] + sine * added[j]
            added[j] = cosine * added[j] - sine * row[j]
            row[j] = (rotated - shear * taken[j]) * stretch
            taken[j] = shrink * taken[j] - shear * row[j]
    return True
