"""Tests and limits from an estimate and its standard error.

They use Student's t on `df` degrees of freedom, which is the normal distribution if df is infinite.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..types import Array


def critical_value(level: float, df: float) -> float:
    """Return how many standard errors the limits lie from the estimate."""
    return float(stdtrit(df, (1 + level) / 2))


def wald_table(
    name: str, values: Any, se: Array, level: float, df: float, index: Any
) -> pd.DataFrame:
    """Return the values under `name`, with se, z, p, lower and upper."""
    with np.errstate(divide="ignore", invalid="ignore"):  # an effect can be zero by design
        z = values / se
    reach = critical_value(level, df) * se
    columns = {
        name: values,
        "se": se,
        "z": z,
        "p": 2 * stdtr(df, -np.abs(z)),
        "lower": values - reach,
        "upper": values + reach,
    }
    return pd.DataFrame(columns, index)
