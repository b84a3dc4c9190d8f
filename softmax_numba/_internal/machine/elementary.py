"""exp and log1p for compiled code, good to a few ulp.

The C library's take one number a call. These are plain arithmetic, so they work on vectors, and a
loop over single numbers can be vectorised.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from .simd import CONTRACT, Ir, Typed, Vector

# log 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LOG2_HIGH = 0.693359375
_LOG2_LOW = -2.1219444005469057e-4


def exp(x: Any) -> Any:
    """Return exp(x) for x <= 0. Compiled, results near the slow subnormal range become zero."""
    return math.exp(x)


def log1p(x: Any) -> Any:
    """Return log(1 + x) for x >= 0."""
    return math.log1p(x)


def _constant(kind: Ir, value: float) -> Ir:
    return kind([value] * kind.count) if isinstance(kind, ir.VectorType) else kind(value)


class _Emitter:
    """Writes arithmetic on one type, a vector or a float64. Python's numbers become constants."""

    def __init__(self, builder: Ir, kind: Typed) -> None:
        self.builder = builder
        bits = kind.dtype.bitwidth if isinstance(kind, Vector) else 64
        self.is_double = bits == 64
        self.mantissa_bits = 52 if self.is_double else 23
        self.bias = 1023 if self.is_double else 127
        self.floats = ir.DoubleType()
        self.integers = ir.IntType(bits)
        if isinstance(kind, Vector):
            self.floats = kind.ir
            self.integers = ir.VectorType(self.integers, kind.lanes)

    def number(self, value: Ir) -> Ir:
        return _constant(self.floats, value) if isinstance(value, float) else value

    def integer(self, value: int) -> Ir:
        return _constant(self.integers, value)

    def multiply_add(self, x: Ir, y: Ir, z: Ir = -0.0) -> Ir:
        product = self.builder.fmul(self.number(x), self.number(y), flags=CONTRACT)
        return self.builder.fadd(product, self.number(z), flags=CONTRACT)

    def polynomial(self, x: Ir, coefficients: Sequence[float]) -> Ir:
        value = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            value = self.multiply_add(value, x, coefficient)
        return value


def _emit_exp(_: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
    e = _Emitter(builder, signature.return_type)
    vanishes = builder.fcmp_ordered("<", args[0], e.number(-708.0 if e.is_double else -69.0))
    value = builder.select(vanishes, e.number(0.0), args[0])
    # x = k log 2 + r. Adding `rounder` leaves k, with the exponent's bias, in the low bits.
    rounder = 1.5 * 2.0**e.mantissa_bits + e.bias
    rounded = e.multiply_add(value, 1 / math.log(2), rounder)
    k = builder.fsub(rounded, e.number(rounder))
    r = e.multiply_add(k, -_LOG2_LOW, e.multiply_add(k, -_LOG2_HIGH, value))
    n_terms = 13 if e.is_double else 8  # of Taylor's series for exp(r)
    series = e.polynomial(r, [1 / math.factorial(n) for n in range(n_terms)])
    power = builder.shl(builder.bitcast(rounded, e.integers), e.integer(e.mantissa_bits))
    result = builder.fmul(series, builder.bitcast(power, e.floats))
    return builder.select(vanishes, e.number(0.0), result)


def _emit_log1p(_: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
    e = _Emitter(builder, signature.return_type)
    # 1 + x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    stretched = e.multiply_add(args[0], math.sqrt(2), math.sqrt(2))
    shift = e.integer(e.mantissa_bits)
    exponent = builder.lshr(builder.bitcast(stretched, e.integers), shift)
    inverse = builder.shl(builder.sub(e.integer(2 * e.bias), exponent), shift)
    inverse = builder.bitcast(inverse, e.floats)
    f = e.multiply_add(args[0], inverse, builder.fsub(inverse, e.number(1.0)))
    k = builder.sitofp(builder.sub(exponent, e.integer(e.bias)), e.floats)
    # log(1 + f) = 2 atanh(s)
    s = builder.fdiv(f, builder.fadd(f, e.number(2.0)))
    odd_terms = [2 / n for n in range(1, 22 if e.is_double else 10, 2)]
    series = e.polynomial(e.multiply_add(s, s), odd_terms)
    return e.multiply_add(s, series, e.multiply_add(k, math.log(2)))


for _function, _emit in (exp, _emit_exp), (log1p, _emit_log1p):
    type_callable(_function)(lambda _: lambda x: x)  # the result has the argument's type
    lower_builtin(_function, Vector)(_emit)
    lower_builtin(_function, types.float64)(_emit)


@intrinsic
def finite_below(_: Typed, x: Typed) -> Typed:
    """x, with minus infinity raised to the lowest finite number."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        lowest = _Emitter(builder, x).number(float(np.finfo(str(x.dtype)).min))
        return builder.select(builder.fcmp_ordered("<", args[0], lowest), lowest, args[0])

    return x(x), emit
