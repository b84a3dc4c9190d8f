"""Directions for a ridge, or for no penalty, and the two changes of variables that it may use."""
