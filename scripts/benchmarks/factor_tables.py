"""Tables with two classes, and factors of hundreds or thousands of levels."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .sources import Dataset, r_table

_N_ROWS = 20_000


def _sample(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(_N_ROWS, random_state=0)


def _lectures() -> Dataset:
    """Whether a student (s) rates a lecturer (d) above 3 out of 5."""
    table = _sample(r_table("lme4", "InstEval"))
    X = table[["s", "d", "studage", "lectage", "service", "dept"]]
    factors = dict.fromkeys(["s", "d", "dept"], "category")
    return X.astype(factors), (table["y"] > 3).to_numpy(int)


def _flights() -> Dataset:
    """Whether a flight from New York arrives over 15 minutes late."""
    table = _sample(r_table("nycflights13", "flights").dropna())
    X = table[["tailnum", "dest", "origin", "carrier", "month", "hour"]]
    return X.astype("category"), (table["arr_delay"] > 15).to_numpy(int)


def _films() -> Dataset:
    """Whether a viewer gives a film four stars or more."""
    table = _sample(r_table("dslabs", "movielens"))
    X = table[["userId", "movieId", "genres"]]
    return X.astype("category"), (table["rating"] >= 4).to_numpy(int)


def _synthetic() -> Dataset:
    """A small stand-in that needs no download: two factors of 100 levels."""
    rng = np.random.default_rng(0)
    levels = rng.integers(100, size=(2000, 2))
    scores = rng.normal(size=100)[levels].sum(axis=1)
    y = scores + rng.logistic(size=len(scores)) > 0
    return pd.DataFrame(levels, columns=["first", "second"]).astype("category"), y.astype(int)


REAL = ["InstEval", "flights", "movielens"]
STAND_IN = "two-factors"
FRAMES: dict[str, Callable[[], Dataset]] = {
    "InstEval": _lectures,
    "flights": _flights,
    "movielens": _films,
    STAND_IN: _synthetic,
}


def one_hot(name: str) -> Dataset:
    """Return the table as a sparse matrix, with a column for each value of each of its columns."""
    from sklearn.preprocessing import OneHotEncoder

    table, y = FRAMES[name]()
    return OneHotEncoder().fit_transform(table), y
