"""`infer`'s data as the user gave it, turned into a problem and the way that it was sampled."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from .._data.rows import Rows
from .._errors import listing, warn
from .._inputs.arguments import is_dask, non_negative, require_length, require_same_index
from .._inputs.labels import factorise
from .._inputs.problem import Problem
from .._inputs.reading import read_problem, take_columns
from .._types import Array, Features, Names, PerRow


class Sampling(NamedTuple):
    units: Array  # each row's primary unit
    strata: Array | None  # each row's stratum; None for clusters without a survey design
    n_peers: Array  # for each row, the number of units in its stratum
    n_units: int  # these two count only those with any weight
    n_strata: int

    @property
    def df(self) -> float:
        return np.inf if self.strata is None else self.n_units - self.n_strata


class Study(NamedTuple):
    problem: Problem
    sampling: Sampling | None
    has_offset: bool
    table: pd.DataFrame | None  # a formula's variables


def read_study(X: Features, formula: str | None, names: Names | None, **per_row: Any) -> Study:
    features, per_row = take_columns(X, **per_row)
    given = {name for name, values in per_row.items() if values is not None}
    if is_dask(X) and (needs_memory := given & {"cluster", "strata", "sampling_weight"}):
        raise ValueError(f"{min(needs_memory)} does not work with Dask data. Use X.compute().")
    require_same_index(X=X, **per_row)
    is_survey, weights = bool(given & {"sampling_weight", "strata"}), per_row["sample_weight"]
    if "sampling_weight" in given:
        weights = non_negative("sampling_weight", per_row["sampling_weight"])
        require_length("sampling_weight", weights, np.shape(cast(Any, X))[0])
        if weights.any():
            weights /= weights[weights > 0].mean()
    schema = table = None
    if formula is not None:
        from .formula import read_formula

        schema, table, features = read_formula(formula, X, features, weights)
    problem = read_problem(
        features, per_row["y"], weights, None, deepcopy(per_row["offset"]), names
    )
    rows, sampling = cast(Rows, problem.data), None
    each_once = 1 if weights is None else weights
    if is_survey and ("sample_weight" in given or not np.allclose(rows.weights, each_once)):
        raise ValueError(
            "A survey design needs one respondent a row, so it takes neither sample_weight nor "
            "counts as y. Pass the survey's weights as sampling_weight."
        )
    if is_survey or "cluster" in given:
        sampling = _read_sampling(per_row["cluster"], per_row["strata"], rows.weights, is_survey)
    if "sample_weight" in given and problem.data.total(_count_fractional):
        warn(
            "sample_weight has fractions, but it counts observations, and so sets the standard "
            "errors. If these are a survey's weights, pass them as sampling_weight.",
            UserWarning,
        )
    problem = replace(problem, schema=schema or problem.schema)
    return Study(problem, sampling, "offset" in given, table)


def _read_sampling(
    cluster: PerRow | None, strata: PerRow | None, weights: Array, is_survey: bool
) -> Sampling:
    n, has_weight = len(weights), weights > 0
    names, layers = factorise("strata", np.zeros(n) if strata is None else strata, n)
    units = np.arange(n) if cluster is None else factorise("cluster", cluster, n)[1]
    nested = layers * (units.max() + 1) + units  # surveys often number each stratum's units afresh
    _, first_rows, units = np.unique(nested, return_index=True, return_inverse=True)
    n_units, n_strata = len(np.unique(units[has_weight])), len(np.unique(layers[has_weight]))
    # Rows without weight are outside a survey's subpopulation, but their units were still drawn.
    sizes = np.bincount(layers[first_rows]) if is_survey else np.array([n_units])
    lonely = np.unique(layers[has_weight & (sizes[layers] == 1)])
    if strata is not None and len(lonely):
        raise ValueError(
            f"These strata have only one primary unit, so their variance is unknown: "
            f"{listing(names[lonely])}. Merge each with a similar stratum."
        )
    if n_units == n_strata:
        raise ValueError("cluster has only one value with any weight. Errors need many clusters.")
    return Sampling(units, layers if is_survey else None, sizes[layers], n_units, n_strata)


def _count_fractional(rows: Rows) -> int:
    return int(np.count_nonzero(np.abs(rows.weights - rows.weights.round()) > 1e-6 * rows.weights))
