"""The loops over vectors that the rest is built from. NumPy's own take far longer to compile."""

from ..machine.ordinary import Vector, helper, summing


@summing
def dot(x: Vector, y: Vector) -> float:
    """Return x . y, over the length of x."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@helper
def add_multiple(y: Vector, factor: float, x: Vector) -> None:
    """y += factor * x, over the length of y."""
    for i in range(len(y)):
        y[i] += factor * x[i]


@helper
def fill(x: Vector, value: float) -> None:
    for i in range(len(x)):
        x[i] = value


@helper
def copy(target: Vector, source: Vector) -> None:
    """target = source, over the length of the target."""
    for i in range(len(target)):
        target[i] = source[i]
