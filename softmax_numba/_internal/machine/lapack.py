"""Two of SciPy's BLAS and LAPACK routines, for ordinary compiled code to call.

Both are Fortran's, so their lower triangle is the upper one of our C-ordered arrays.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import get_cython_function_address, intrinsic, overload

from ..types import Array
from .cache import OPTIONS
from .simd import I32, Ir, Typed, emit_call, emit_load
from .unstable import NO_WRAPPERS, alloca_once_value

_BYTE = ir.IntType(8)


@cache
def link() -> None:
    """Tell LLVM where the routines are. Code that calls them by name can be cached."""
    for module, name in ("cython_blas", "dsyrk"), ("cython_lapack", "dpotrf"):
        address = get_cython_function_address(f"scipy.linalg.{module}", name)
        binding.add_symbol(f"softmax_numba_{name}", address)


def factorise_upper(matrix: Array, size: int) -> bool:
    """Replace the upper half of matrix[:size, :size] by U, where U^T U is that symmetric matrix.

    Return False, leaving it spoilt, if it is not positive definite.
    """
    upper = np.triu(matrix[:size, :size])
    try:
        matrix[:size, :size] = np.linalg.cholesky(upper + np.triu(upper, 1).T).T
    except np.linalg.LinAlgError:
        return False
    return True


def set_gram(matrix: Array, first: int, stop: int, factor: float, rows: Array) -> None:
    """Set the upper half of the block [first:stop, first:stop] to that of factor * rows rows^T."""
    matrix[first:stop, first:stop] = factor * rows[first:stop] @ rows[first:stop].T


@overload(factorise_upper, jit_options=OPTIONS | NO_WRAPPERS, strict=False)
def _factorise_upper(matrix: Typed, size: Typed) -> Any:
    return lambda matrix, size: size == 0 or _dpotrf(matrix, size, matrix.shape[1]) == 0


@overload(set_gram, jit_options=OPTIONS | NO_WRAPPERS, strict=False)
def _set_gram(matrix: Typed, first: Typed, stop: Typed, factor: Typed, rows: Typed) -> Any:
    def call(matrix: Array, first: int, stop: int, factor: float, rows: Array) -> None:
        if first < stop:
            block = matrix[first, first:]
            _dsyrk(block, stop - first, matrix.shape[1], factor, rows[first], rows.shape[1])

    return call


def _data(context: Typed, builder: Ir, kind: Typed, array: Ir) -> Ir:
    return context.make_array(kind)(context, builder, array).data


def _integer(builder: Ir, value: Ir) -> Ir:
    """Fortran takes everything by reference."""
    return alloca_once_value(builder, builder.trunc(value, I32))


@intrinsic
def _dpotrf(_: Typed, matrix: Typed, size: Typed, stride: Typed) -> Typed:
    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        status = alloca_once_value(builder, I32(0))
        emit_call(
            builder,
            "softmax_numba_dpotrf",
            ir.VoidType(),
            alloca_once_value(builder, _BYTE(ord("L"))),
            _integer(builder, args[1]),
            _data(context, builder, matrix, args[0]),
            _integer(builder, args[2]),
            status,
        )
        return emit_load(builder, status, I32)

    return types.int32(matrix, types.intp, types.intp), emit


@intrinsic
def _dsyrk(
    _: Typed, block: Typed, size: Typed, stride: Typed, factor: Typed, rows: Typed, depth: Typed
) -> Typed:
    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> None:
        row_length = _integer(builder, args[5])
        emit_call(
            builder,
            "softmax_numba_dsyrk",
            ir.VoidType(),
            alloca_once_value(builder, _BYTE(ord("L"))),
            alloca_once_value(builder, _BYTE(ord("T"))),
            _integer(builder, args[1]),
            row_length,
            alloca_once_value(builder, args[3]),
            _data(context, builder, rows, args[4]),
            row_length,
            alloca_once_value(builder, ir.DoubleType()(0)),  # what was there is overwritten
            _data(context, builder, block, args[0]),
            _integer(builder, args[2]),
        )

    word = types.intp
    return types.void(block, word, word, types.float64, rows, word), emit
