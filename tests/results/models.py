"""Models with chosen coefficients, made by writing the file that docs/file-format.md describes."""

import json
import tempfile
from pathlib import Path

import numpy as np

import softmax_numba as sn


def thin_theta(n_used, n_classes=3):
    """A row for each used feature, then the intercepts."""
    return np.random.default_rng(0).normal(size=(n_used + 1, n_classes))


def thin_model(width, features, n_classes=3, **header):
    """A model of `width` features, of which only these have coefficients."""
    header = {
        "format": "softmax-numba model",
        "version": 2,
        "objective": 1.0,
        "gap": 0.0,
        "converged": True,
        "n_iter": 1,
        "n_features": width,
        "classes": None,
        "columns": None,
    } | header
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        np.savez(
            path,
            header=np.frombuffer(json.dumps(header).encode(), np.uint8),
            theta=thin_theta(len(features), n_classes),
            features=np.array(features, np.intp),
            classes=np.arange(n_classes),
        )
        return sn.load(path)
