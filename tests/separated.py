"""Tables on the edge of separation, and a way to show that a costly search was spared."""

import numpy as np
import pandas as pd
import pytest


def forbid(monkeypatch, target):
    monkeypatch.setattr(target, lambda *_, **__: pytest.fail(f"{target} was called"))


def sites(n_levels, size=6):
    """Each level has each class equally often."""
    i = np.arange(size * n_levels)
    x = np.random.default_rng(0).normal(size=len(i))
    return pd.DataFrame({"x": x, "site": pd.Categorical(i % n_levels), "y": i // n_levels % 3})


def separated_by_a_difference():
    """Only rows of class 2 have b above x, and no column shows that alone."""
    table = sites(20)
    return table.assign(b=table["x"] + 0.1 * (table.index >= 110))
