"""Pickles of the public classes, as plain data.

A pickle holds a dict of builtins and arrays with a version, and never a private class. So any
private class may be renamed or rebuilt, and only the pair of functions that converts it changes.

    versions.py   the version, and how an earlier one is brought up to date
    model.py      a model's state and its columns
    formula.py    a fitted formula
    estimate.py   the fit behind an `Inference`
    tables.py     the DataFrames of a `CrossValidation`
    old/          pickles from before there was a version
"""
