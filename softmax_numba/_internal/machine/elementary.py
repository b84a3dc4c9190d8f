"""exp and log1p on vectors, good to a few ulp. The C library's versions take one number a call."""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .simd import CONTRACT, Ir, Typed, Vector

# log 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LOG2_HIGH, _LOG2_LOW = 0.693359375, -2.1219444005469057e-4


class _Emitter:
    """Writes arithmetic on one vector type; Python numbers become constants."""

    def __init__(self, builder: Ir, vector: Vector) -> None:
        self.builder = builder
        self.is_double = vector.dtype.bitwidth == 64
        self.mantissa_bits, self.bias = (52, 1023) if self.is_double else (23, 127)
        self.floats = vector.ir
        self.integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)

    def number(self, value: Ir) -> Ir:
        return self.floats([value] * self.floats.count) if isinstance(value, float) else value

    def integer(self, value: int) -> Ir:
        return self.integers([value] * self.integers.count)

    def multiply_add(self, x: Ir, y: Ir, z: Ir = -0.0) -> Ir:
        product = self.builder.fmul(self.number(x), self.number(y), flags=CONTRACT)
        return self.builder.fadd(product, self.number(z), flags=CONTRACT)

    def polynomial(self, x: Ir, coefficients: Sequence[float]) -> Ir:
        value = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            value = self.multiply_add(value, x, coefficient)
        return value


@intrinsic
def exp(_: Typed, x: Typed) -> Typed:
    """exp(x) for x <= 0. Results near the subnormal range, which is slow, become zero."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        e = _Emitter(builder, x)
        vanishes = builder.fcmp_ordered("<", args[0], e.number(-708.0 if e.is_double else -69.0))
        value = builder.select(vanishes, e.number(0.0), args[0])
        # x = k log 2 + r. Adding `rounder` leaves k, with the exponent's bias, in the low bits.
        rounder = 1.5 * 2.0**e.mantissa_bits + e.bias
        rounded = e.multiply_add(value, 1 / math.log(2), rounder)
        k = builder.fsub(rounded, e.number(rounder))
        r = e.multiply_add(k, -_LOG2_LOW, e.multiply_add(k, -_LOG2_HIGH, value))
        series = e.polynomial(r, [1 / math.factorial(n) for n in range(13 if e.is_double else 8)])
        power = builder.shl(builder.bitcast(rounded, e.integers), e.integer(e.mantissa_bits))
        result = builder.fmul(series, builder.bitcast(power, e.floats))
        return builder.select(vanishes, e.number(0.0), result)

    return x(x), emit


@intrinsic
def log1p(_: Typed, x: Typed) -> Typed:
    """log(1 + x) for x >= 0."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        e = _Emitter(builder, x)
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

    return x(x), emit


@intrinsic
def finite_below(_: Typed, x: Typed) -> Typed:
    """x, with minus infinity raised to the lowest finite number."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        lowest = _Emitter(builder, x).number(float(np.finfo(str(x.dtype)).min))
        return builder.select(builder.fcmp_ordered("<", args[0], lowest), lowest, args[0])

    return x(x), emit
