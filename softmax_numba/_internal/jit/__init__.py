"""Compiling, caching and threads. No mathematics is here; skip it on a first reading."""
