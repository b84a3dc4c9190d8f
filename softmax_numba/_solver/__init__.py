"""Minimisation of an objective. Nothing here sees the data."""
