"""exp and log1p for compiled code, good to a few ulp in float32 and in float64.

The C library's take one number a call. These are plain arithmetic, which LLVM vectorises inside
any loop. Their series are written out, because a loop that LLVM failed to unroll would prevent
that. The arithmetic must keep its order, so they are not for `summing` functions.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..jit import cache
from ..jit.compile import INLINED_OPTIONS

cache.watch(__name__)


def exp(x: Any) -> Any:
    """Return exp(x) for x <= 0. Compiled, results near the slow subnormal range become zero."""
    return np.exp(x)


def log1p(x: Any) -> Any:
    """Return log(1 + x) for x >= 0."""
    return np.log1p(x)


def _format_of(x: Any) -> tuple[Any, Any, int, int]:
    """Return a Numba float's NumPy type, the integer as wide, its mantissa's bits and its bias."""
    if x == types.float64:
        return np.float64, np.int64, 52, 1023
    return np.float32, np.int32, 23, 127


@overload(exp, INLINED_OPTIONS, strict=False)
def _exp(x: Any) -> Callable[[Any], Any]:
    """With x = k log 2 + r, exp(x) is 2^k exp(r), and r is small enough for Taylor's series."""
    real, integer, mantissa_bits, bias = _format_of(x)
    is_double = real is np.float64
    lowest = real(-708 if is_double else -69)
    c = tuple(real(1 / math.factorial(n)) for n in range(13))
    # Adding this leaves a whole number, with the exponent's bias, in the low bits.
    rounder = real(1.5 * 2.0**mantissa_bits + bias)
    log2_inverse = real(1 / math.log(2))
    # log 2 in two parts; the first has so few bits that its product with k is exact.
    log2_high = real(0.693359375)
    log2_low = real(-2.1219444005469057e-4)

    def compiled(x: Any) -> Any:
        vanishes = x < lowest
        clipped = lowest if vanishes else x
        rounded = clipped * log2_inverse + rounder
        k = rounded - rounder
        r = clipped - k * log2_high - k * log2_low
        series = c[7]
        if is_double:
            series += r * (c[8] + r * (c[9] + r * (c[10] + r * (c[11] + r * c[12]))))
        series = c[3] + r * (c[4] + r * (c[5] + r * (c[6] + r * series)))
        series = c[0] + r * (c[1] + r * (c[2] + r * series))
        power = integer(real(rounded).view(integer) << mantissa_bits).view(real)
        return real(0) if vanishes else series * power

    return compiled


@overload(log1p, INLINED_OPTIONS, strict=False)
def _log1p(x: Any) -> Callable[[Any], Any]:
    """With 1 + x = 2^k (1 + f), its log is k log 2 + 2 atanh(f / (2 + f)), and f is small."""
    real, integer, mantissa_bits, bias = _format_of(x)
    is_double = real is np.float64
    c = tuple(real(2 / (2 * n + 1)) for n in range(11))  # of 2 atanh(s) / s, in powers of s^2
    root2 = real(math.sqrt(2))
    log2 = real(math.log(2))

    def compiled(x: Any) -> Any:
        exponent = real(x * root2 + root2).view(integer) >> mantissa_bits
        inverse = integer((2 * bias - exponent) << mantissa_bits).view(real)  # 2^-k
        f = x * inverse + (inverse - real(1))
        s = f / (f + real(2))
        t = s * s
        series = c[4]
        if is_double:
            series += t * (c[5] + t * (c[6] + t * (c[7] + t * (c[8] + t * (c[9] + t * c[10])))))
        series = c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * series)))
        return s * series + real(np.int32(exponent - bias)) * log2

    return compiled
