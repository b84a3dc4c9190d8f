"""SciPy's BLAS and LAPACK, for compiled code. Each function's Python body says what it computes.

Numba's `np.dot` cannot add to its result or use part of an array, and it has no Gram matrix. Here
an operand may be larger than the part that is used. The routines are Fortran's, to which each of
our C-ordered arrays is its own transpose.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import get_cython_function_address, intrinsic, overload

from ..types import Array
from .cache import watch
from .compile import INLINED_OPTIONS, before_loading
from .signatures import Typed

watch(__name__)

_ROUTINES = {"cython_blas": ("gemm", "syrk", "trsv"), "cython_lapack": ("potrf",)}
_AS_IT_IS, _TRANSPOSED, _UPPER, _LOWER = map(ord, "NTUL")


def add_product(out: Array, left: Array, right: Array, n: int, depth: int) -> None:
    out[:, :n] += left[:, :depth] @ right[:depth, :n]


def add_product_transposed(out: Array, left: Array, right: Array, n: int, depth: int) -> None:
    out[:, :n] += left[:, :depth] @ right[:n, :depth].T


def add_gram_of_rows(out: Array, rows: Array, depth: int) -> None:
    """Add to the lower half only."""
    part = rows[:, :depth]
    out[: len(rows), : len(rows)] += np.tril(part @ part.T)


def add_gram_of_columns(out: Array, rows: Array) -> None:
    """Add to the lower half only."""
    out += np.tril(rows.T @ rows)


def factorise_upper(matrix: Array, size: int) -> bool:
    """Replace the upper half of matrix[:size, :size] by U, where U^T U is that symmetric matrix.

    Return False, leaving that half spoilt, if it is not positive definite.
    """
    upper = np.triu_indices(size)
    try:
        matrix[upper] = np.linalg.cholesky(matrix[:size, :size].T).T[upper]
    except np.linalg.LinAlgError:
        return False
    return True


def solve_upper(U: Array, size: int, x: Array, is_transposed: bool) -> None:
    """Replace x by U^-1 x, or by U^-T x."""
    from scipy.linalg import solve_triangular

    x[:size] = solve_triangular(U[:size, :size], x[:size], int(is_transposed), check_finite=False)


@before_loading.append
@cache
def _link() -> None:
    """Tell LLVM where the routines are. Code that calls them by name can be cached."""
    for module, routines in _ROUTINES.items():
        for name in (letter + routine for letter in "sd" for routine in routines):
            address = get_cython_function_address(f"scipy.linalg.{module}", name)
            binding.add_symbol(f"softmax_numba_{name}", address)


@intrinsic
def _fortran(_: Typed, routine: Typed, args: Typed) -> Typed:
    """Call a routine in the precision of its arrays, and return its last argument afterwards.

    Fortran takes everything by reference. Each integer is given 64 bits, whose first 32 are the
    same number, so SciPy may be built for either width.
    """
    if not isinstance(routine, types.StringLiteral):
        return None
    real = next(kind.dtype for kind in args if isinstance(kind, types.Array))
    name = f"softmax_numba_{'d' if real == types.float64 else 's'}{routine.literal_value}"

    def emit(context: Typed, builder: Any, _: Typed, values: Any) -> Any:
        pointers = []
        for place, kind in enumerate(args):
            value = builder.extract_value(values[1], place)
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
                continue
            value = context.cast(
                builder, value, kind, real if kind == types.float64 else types.int64
            )
            with builder.goto_entry_block():
                pointers.append(builder.alloca(value.type))
            builder.store(value, pointers[-1])
        routine_type = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        callee = builder.module.globals.get(name) or ir.Function(builder.module, routine_type, name)
        builder.call(callee, pointers)
        return builder.load(pointers[-1])

    return types.int64(routine, args), emit


def _compiled_as(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call: overload(function, INLINED_OPTIONS, strict=False)(lambda *_: call)


@_compiled_as(add_product)
def _add_product(out: Array, left: Array, right: Array, n: int, depth: int) -> None:
    shape = (_AS_IT_IS, _AS_IT_IS, n, len(out), depth)
    operands = (1.0, right, right.shape[1], left, left.shape[1])
    _fortran("gemm", (*shape, *operands, 1.0, out, out.shape[1]))


@_compiled_as(add_product_transposed)
def _add_product_transposed(out: Array, left: Array, right: Array, n: int, depth: int) -> None:
    shape = (_TRANSPOSED, _AS_IT_IS, n, len(out), depth)
    operands = (1.0, right, right.shape[1], left, left.shape[1])
    _fortran("gemm", (*shape, *operands, 1.0, out, out.shape[1]))


@_compiled_as(add_gram_of_rows)
def _add_gram_of_rows(out: Array, rows: Array, depth: int) -> None:
    shape = (_UPPER, _TRANSPOSED, len(rows), depth)
    _fortran("syrk", (*shape, 1.0, rows, rows.shape[1], 1.0, out, out.shape[1]))


@_compiled_as(add_gram_of_columns)
def _add_gram_of_columns(out: Array, rows: Array) -> None:
    size = len(out)
    _fortran("syrk", (_UPPER, _AS_IT_IS, size, len(rows), 1.0, rows, size, 1.0, out, size))


@_compiled_as(factorise_upper)
def _factorise_upper(matrix: Array, size: int) -> bool:
    return size == 0 or _fortran("potrf", (_LOWER, size, matrix, matrix.shape[1], 0)) == 0


@_compiled_as(solve_upper)
def _solve_upper(U: Array, size: int, x: Array, is_transposed: bool) -> None:
    form = _AS_IT_IS if is_transposed else _TRANSPOSED
    if size > 0:
        _fortran("trsv", (_LOWER, form, _AS_IT_IS, size, U, U.shape[1], x, 1))
