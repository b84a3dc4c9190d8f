"""The sums over rows, in plain Numba. Start with `softmax.py`, beside the reference."""
