"""How the rows were drawn: their clusters and strata."""

from typing import NamedTuple

import numpy as np

from ...errors import RowError, listing
from ...inputs.labels import factorise_labels
from ...types import Array, PerRow


class Sampling(NamedTuple):
    """Its arrays have a value for each row that is used. A primary unit is a cluster, or a row."""

    units: Array  # numbered through the strata in order
    strata: Array | None  # None for clusters without a survey design
    n_peers: Array  # the number of units that were drawn in the row's stratum
    n_units: int  # these two count only those with a row that is used
    n_strata: int

    @property
    def df(self) -> int:
        return self.n_units - self.n_strata


def read_sampling(
    cluster: PerRow | None, strata: PerRow | None, is_used: Array, is_survey: bool
) -> Sampling:
    """`cluster`, `strata` and `is_used` have a value for each row that `infer` was given."""
    n_rows = len(is_used)
    stratum_names, stratum_codes = _read_labels("strata", strata, np.zeros(n_rows, np.intp))
    _, unit_codes = _read_labels("cluster", cluster, np.arange(n_rows))
    # Surveys often number each stratum's units afresh.
    nested = stratum_codes * (unit_codes.max() + 1) + unit_codes
    _, first_rows, units = np.unique(nested, return_index=True, return_inverse=True)

    used_units = units[is_used]
    used_strata = stratum_codes[is_used]
    n_units = len(np.unique(used_units))
    n_strata = len(np.unique(used_strata))
    # In a survey, the units whose rows are all left out were drawn too.
    n_drawn = np.bincount(stratum_codes[first_rows]) if is_survey else np.array([n_units])
    n_peers = n_drawn[used_strata]
    if strata is not None and (n_peers == 1).any():
        lonely = stratum_names[np.unique(used_strata[n_peers == 1])]
        raise ValueError(
            f"These strata have only one primary unit, so their variance is unknown: "
            f"{listing(lonely, len(lonely))}. Merge each with a similar stratum."
        )
    if n_units == n_strata:
        raise ValueError("cluster has only one value with any weight. Errors need many clusters.")
    return Sampling(used_units, used_strata if is_survey else None, n_peers, n_units, n_strata)


def _read_labels(name: str, labels: PerRow | None, default_codes: Array) -> tuple[Array, Array]:
    """Return the distinct labels, and each row's position in them."""
    if labels is None:
        return np.empty(0), default_codes
    try:
        return factorise_labels(name, labels, len(default_codes))
    except RowError as error:
        remedy = "Every row needs one, even if it is left out. Fill in the value."
        raise error.restated(error.row, remedy) from None
