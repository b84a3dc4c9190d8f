"""Iris: 150 flowers measured by Edgar Anderson (1935) and published by R. A. Fisher (1936).

The numbers in iris.csv are those of scikit-learn's copy, which follows Fisher's table.
"""

import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

IRIS_FILE = Path(__file__).with_name("iris.csv")
IRIS_CLASSES = ("setosa", "versicolor", "virginica")


def load_iris() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Four measurements in centimetres (no ones column), and positions in IRIS_CLASSES."""
    _, *rows = csv.reader(IRIS_FILE.read_text(encoding="utf-8").splitlines())
    X = np.array([row[:4] for row in rows], dtype=float)
    return X, np.array([IRIS_CLASSES.index(row[4]) for row in rows])
