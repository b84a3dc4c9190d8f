"""Minimisation of an objective. Start at `minimise.py`."""
