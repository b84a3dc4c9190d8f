"""Minimisation of an objective, with a proof. Start at `routes.py`, and then `loop.py`."""
