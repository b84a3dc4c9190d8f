"""Long jobs in short runs."""

from collections.abc import Iterator


def batches(count: int, size: float) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) for runs of about `size` that cover range(count)."""
    step = max(1, int(size))
    return ((start, min(start + step, count)) for start in range(0, count, step))
