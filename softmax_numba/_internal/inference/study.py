"""`infer`'s data as the user gave it, turned into a problem and the way that it was sampled."""

from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple, cast

import numpy as np

from ..data.rows import Rows
from ..errors import RowError, listing, warn
from ..inputs.arguments import is_dask, non_negative, require_length, require_same_index
from ..inputs.frames import as_frame, is_table
from ..inputs.gaps import as_the_user_sees, take_labels, take_rows
from ..inputs.labels import factorise_labels, is_blank, zero_negligible
from ..inputs.problem import Problem
from ..inputs.reading import read_problem, take_columns
from ..types import Array, Features, Names, PerRow
from .groups import GivenRows, spare_columns
from .selection import blanks_as_gaps, choose_rows

_GAP_ADVICE = "Fill them in, or pass missing='drop' to leave out rows with gaps."


class Sampling(NamedTuple):
    units: Array  # the primary unit of each row that counts
    strata: Array | None  # each row's stratum; None for clusters without a survey design
    n_peers: Array  # for each row, the number of units in its stratum
    n_units: int  # these two count only those with any weight
    n_strata: int

    @property
    def df(self) -> int:
        return self.n_units - self.n_strata


class Study(NamedTuple):
    problem: Problem
    sampling: Sampling | None
    has_offset: bool
    table: dict[Any, Array] | None  # a formula's variables
    groups: dict[Any, Any]  # X's columns that are no variables
    left_out: dict[str, int]  # the number of rows, by reason
    given_rows: GivenRows | None = None  # None on Dask
    has_frequencies: bool = False  # whether `sample_weight` was given


def read_study(
    X: Features, formula: str | None, names: Names | None, drops_gaps: bool, **per_row: Any
) -> Study:
    X = as_frame(X)
    features, per_row = take_columns(X, **per_row)
    given = {name for name, values in per_row.items() if values is not None}
    y, weights, offset = per_row["y"], per_row["sample_weight"], per_row["offset"]
    if formula is not None and not (is_table(X) and isinstance(formula, str)):
        raise ValueError("formula must be text, and X a table in memory, with named columns.")
    if formula is not None and names is not None:
        raise ValueError("feature_names is for arrays. A formula names its own terms.")
    if is_dask(X):
        _require_no_design(given, drops_gaps)
        problem = read_problem(features, y, weights, None, deepcopy(offset), names)
        _require_no_blank_level(problem)
        study = Study(problem, None, "offset" in given, None, {}, {})
    else:
        require_same_index(X=X, **per_row)
        study = _read_in_memory(X, features, formula, names, drops_gaps, per_row)
    if "sample_weight" in given and study.problem.data.total(_count_fractional):
        warn(
            "sample_weight has fractions, but it counts observations, and so sets the standard "
            "errors. If these are a survey's weights, pass them as sampling_weight."
        )
    return study._replace(has_frequencies="sample_weight" in given)


def _require_no_blank_level(problem: Problem) -> None:
    for column, span in problem.schema.spans():
        blanks = np.flatnonzero(is_blank(np.fromiter(column.levels or (), object)))
        if len(blanks) and problem.summary.mean[span.start + blanks].any():
            raise ValueError(
                f"X has a missing value (blank text) in column {column.name!r}. "
                "Drop those rows or fill in the values."
            )


def _require_no_design(given: set[str], drops_gaps: bool) -> None:
    if needs_memory := given & {"cluster", "strata", "sampling_weight"}:
        raise ValueError(f"{min(needs_memory)} does not work with Dask data. Use X.compute().")
    if drops_gaps or "subset" in given:
        raise ValueError(
            "subset and missing='drop' do not work with Dask data. It has no design to keep, so "
            "drop the rows yourself, as with X[X['age'] > 65] or X.dropna()."
        )


def _read_in_memory(
    X: Any,
    features: Any,
    formula: str | None,
    names: Names | None,
    drops_gaps: bool,
    per_row: dict[str, Any],
) -> Study:
    """`features` is X without the columns that other arguments name."""
    y, offset, cluster, strata = (per_row[key] for key in ("y", "offset", "cluster", "strata"))
    has_frequencies = per_row["sample_weight"] is not None
    weight_name = "sample_weight" if per_row["sampling_weight"] is None else "sampling_weight"
    weights = per_row[weight_name]
    is_survey = weight_name == "sampling_weight" or strata is not None
    if weights is not None:
        weights = non_negative(weight_name, weights)
        require_length(weight_name, weights, np.shape(X)[0])
        zero_negligible(weights, np.finfo(float).eps / 2)
    if formula is not None:
        if not find_spec("formulaic"):
            raise ImportError("Formulas need formulaic: install softmax-numba's 'formula' extra.")
        from .parsing import Parsed

        parsed = Parsed(formula, list(X.columns), list(features.columns))
        features = X.take(parsed.used, axis=1)
    features = blanks_as_gaps(features)
    inputs = {"X": features, "y": y} | ({} if offset is None else {"offset": offset})
    kept, left_out = choose_rows(inputs, per_row["subset"], weights, drops_gaps)
    groups = spare_columns(X, set(features.columns), kept) if is_table(X) else {}
    features, weights = take_rows("X", features, kept), take_rows(weight_name, weights, kept)
    y = take_rows("y", y, kept) if offset is None or kept is None else take_labels(y, kept)
    offset = deepcopy(take_rows("offset", offset, kept))
    if weight_name == "sampling_weight" and len(weights):
        weights /= weights.mean()
    schema = table = None
    kept_inputs = {"X": features, "y": y} | ({} if offset is None else {"offset": offset})
    try:
        if formula is not None and len(features):
            schema, table, features = parsed.fit(features)
        problem = read_problem(features, y, weights, None, offset, names)
        problem = replace(problem, schema=schema or problem.schema)
        n_rows = problem.summary.n_rows + sum(left_out.values())  # the summary checks X's values
    except RowError as error:
        raise as_the_user_sees(error, kept, kept_inputs, _GAP_ADVICE) from None
    each_once, sampling = 1 if weights is None else weights, None
    if is_survey and (
        has_frequencies or not np.allclose(cast(Rows, problem.data).weights, each_once)
    ):
        raise ValueError(
            "A survey design needs one respondent a row, so it takes neither sample_weight nor "
            "counts as y. Pass the survey's weights as sampling_weight."
        )
    if is_survey or cluster is not None:
        sampling = _read_sampling(cluster, strata, n_rows, kept, is_survey)
    given_rows = GivenRows.of(X, n_rows, kept)
    return Study(problem, sampling, offset is not None, table, groups, left_out, given_rows)


def _read_sampling(
    cluster: PerRow | None, strata: PerRow | None, n: int, kept: Array | None, is_survey: bool
) -> Sampling:
    try:
        names, layers = factorise_labels("strata", np.zeros(n) if strata is None else strata, n)
        units = np.arange(n) if cluster is None else factorise_labels("cluster", cluster, n)[1]
    except RowError as error:
        remedy = "Every row needs one, even if it is left out. Fill in the value."
        raise error.restated(error.row, remedy) from None
    nested = layers * (units.max() + 1) + units  # surveys often number each stratum's units afresh
    _, first_rows, units = np.unique(nested, return_index=True, return_inverse=True)
    sizes = np.bincount(layers[first_rows])  # the units of rows that are left out were drawn too
    units, layers = take_rows("cluster", units, kept), take_rows("strata", layers, kept)
    n_units, n_strata = len(np.unique(units)), len(np.unique(layers))
    sizes = sizes if is_survey else np.array([n_units])
    lonely = np.unique(layers[sizes[layers] == 1])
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
