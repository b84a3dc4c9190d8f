"""The passes over rows, in vectors and pointers. Start with `softmax.py`, beside the reference.

A `kernel` is called by Python, and a `routine` by compiled code. Neither checks any bounds.
"""
