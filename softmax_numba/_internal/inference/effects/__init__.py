"""Predictions and marginal effects, with their errors.

From the top down: averages.py makes the tables, margins.py averages over the training rows within
the groups of groups.py, and scored_rows.py has the probabilities and slopes of a batch of rows.
"""
