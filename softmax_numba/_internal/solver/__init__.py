"""Minimisation of an objective, with a proof. Start at `driver.py`, and then `minimise.py`."""
