"""Pickles that hold a public name and no result: functions, partial calls, errors and warnings.

With a release first on the path: python tests/public_names.py tests/data/names-0.4.0.pickle
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import softmax_numba as sn


def pickles_of(value):
    """The function or class itself, and what a user would make of it."""
    found = {"itself": value}
    if not isinstance(value, type):
        found["partial"] = partial(value, 1, n_threads=2)
    elif issubclass(value, Exception):
        found["instance"] = value("a message")
    return {form: pickle.dumps(thing) for form, thing in found.items()}


def error_of_a_bad_row():
    """It may be of a private subclass of ValueError."""
    try:
        sn.fit([[0.0], [float("inf")], [2.0]], [0, 1, 0])
    except ValueError as error:
        return error


if __name__ == "__main__":
    error = error_of_a_bad_row()
    stored = {
        "names": {name: pickles_of(getattr(sn, name)) for name in sn.__all__},
        "bad row": (pickle.dumps(error), str(error)),
    }
    Path(sys.argv[1]).write_bytes(pickle.dumps(stored))
