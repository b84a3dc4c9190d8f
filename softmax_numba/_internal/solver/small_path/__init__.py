"""A small problem's whole path, in compiled code."""
