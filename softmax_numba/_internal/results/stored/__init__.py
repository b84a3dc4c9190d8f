"""Results as plain data, in pickles and in the model file.

A pickle holds a dict of builtins and arrays with a version, and never a private class. So any
private class may be renamed or rebuilt, and only the pair of functions that converts it changes.

    plain_model.py      a model's state and its columns, for both its pickle and its file
    plain_formula.py    a fitted formula
    plain_estimate.py   the fit behind an `Inference`
    pickles.py          a pickle's version, and how an earlier one is brought up to date
    model_file.py       a model's plain data as a header and arrays, checked when they are read
    archive.py          the .npz archive that holds them
    json_labels.py      labels in the header
    old/                what earlier releases pickled by a private name
"""
