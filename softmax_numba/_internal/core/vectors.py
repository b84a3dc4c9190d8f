"""The loops over vectors that the rest is built from. NumPy's own take far longer to compile.

Arithmetic on float32 with one of Python's numbers would widen to float64, at half the speed. So
compiled code makes its numbers with `dtype.type`.
"""

from ..jit.compile import helper, summing
from ..jit.signatures import RealVector


@summing
def dot(x: RealVector, y: RealVector) -> float:
    """Return x . y, over the length of x."""
    total = x.dtype.type(0)
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@helper
def add_multiple(y: RealVector, factor: float, x: RealVector) -> None:
    """y += factor * x, over the length of y."""
    multiple = y.dtype.type(factor)
    for i in range(len(y)):
        y[i] += multiple * x[i]


@helper
def fill(x: RealVector, value: float) -> None:
    for i in range(len(x)):
        x[i] = value


@helper
def copy(target: RealVector, source: RealVector) -> None:
    """target = source, over the length of the target."""
    for i in range(len(target)):
        target[i] = source[i]
