"""What the result's tables share: their row indexes, and tests and limits from a standard error.

Those use Student's t on `df` degrees of freedom, which is the normal if df is infinite.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..types import Array


class IndexLevel(NamedTuple):
    name: Any
    labels: Any
    codes: Array  # positions in `labels`


def axes_of(labels_by_name: dict[Any, Any]) -> list[list[IndexLevel]]:
    """Return an axis for each name, as `product_index` takes them."""
    return [
        [IndexLevel(name, labels, np.arange(len(labels)))]
        for name, labels in labels_by_name.items()
    ]


def product_index(axes: list[list[IndexLevel]]) -> pd.MultiIndex:
    """Return every combination of the axes, each of which has levels that vary together.

    Labels keep their order, so `loc` finds the index sorted.
    """
    sizes = [len(axis[0].codes) if axis else 1 for axis in axes]
    places = np.indices(sizes).reshape(len(axes), -1)
    levels = [
        level._replace(codes=level.codes[own_places])
        for axis, own_places in zip(axes, places, strict=True)
        for level in axis
    ]
    return pd.MultiIndex(
        levels=[level.labels for level in levels],
        codes=[level.codes for level in levels],
        names=[level.name for level in levels],
    )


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
