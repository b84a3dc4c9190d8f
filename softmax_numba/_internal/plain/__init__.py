"""Compiled mathematics in ordinary Numba: loops over arrays. Start with `small_pass.py`.

Every function here also runs as Python, for a debugger, and honours NUMBA_BOUNDSCHECK=1.
None allocates: Python makes the arrays and passes them in.
"""
