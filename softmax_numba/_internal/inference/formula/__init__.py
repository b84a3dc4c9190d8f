"""Formulas, from their text to the model's columns.

To fit one, parsing.py reads the text, and new_expansion.py and new_factors.py fix its levels, knots
and means from the training rows. What they make is kept with the model, in expansion.py and
factors.py, and turns any later rows into columns.
"""
