"""Vectors, tiles, compiling and threads. No statistics happen here: skip it on a first reading."""
