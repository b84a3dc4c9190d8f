"""`infer`'s data as the user gave it, turned into a problem and the way that it was sampled."""

from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from ..errors import RowError, warn
from ..inputs.arrays import is_dask, non_negative, refuse_unmade_table, require_length
from ..inputs.missing import DROPPING_ON_DASK, as_the_user_sees, choose_rows, take_inputs, take_rows
from ..inputs.problem import Problem, read_problem
from ..inputs.remedies import BadColumns
from ..inputs.tables import as_frame, is_table, require_same_index, take_columns
from ..rows.rows import Rows
from ..types import Array, Features, Names
from .given_rows import GivenRows, spare_columns
from .variables import VariableTable
from .variance.sampling_design import Sampling, read_sampling
from .variance.shares import NEARLY_ONE

_GAP_ADVICE = "Fill them in, or pass missing='drop' to leave out rows with gaps."


class RowArguments(NamedTuple):
    """`infer`'s arguments that have a value for each row, or name a column of X."""

    y: Any
    sample_weight: Any
    offset: Any
    subset: Any
    sampling_weight: Any
    cluster: Any
    strata: Any

    @property
    def is_survey(self) -> bool:
        return self.sampling_weight is not None or self.strata is not None


class Study(NamedTuple):
    problem: Problem  # of the rows that are used
    has_offset: bool
    sampling: Sampling | None
    sample_weight: Any  # or None; in memory, that of the rows that are used
    table: VariableTable | None  # a formula's variables
    spare_columns: dict[Any, Any]  # X's columns that are no variables, for `over`
    given_rows: GivenRows | None  # None on Dask
    left_out: dict[str, int]  # the number of rows, by reason


def read_study(
    X: Features, arguments: RowArguments, formula: str | None, names: Names | None, drops_gaps: bool
) -> Study:
    """`names` are the user's `feature_names`."""
    refuse_unmade_table("X", X)
    if formula is not None and not (is_table(X) and isinstance(formula, str)):
        raise ValueError("formula must be text, and X a table in memory, with named columns.")
    if formula is not None and names is not None:
        raise ValueError("feature_names is for arrays. A formula names its own terms.")
    X = as_frame(X)
    features, resolved = take_columns(X, **arguments._asdict())
    arguments = RowArguments(**resolved)
    if is_dask(X):
        study = _read_on_dask(features, arguments, names, drops_gaps)
    else:
        require_same_index(X=X, **resolved)
        study = _read_in_memory(X, features, arguments, formula, names, drops_gaps)
    if study.sample_weight is not None and _has_fractions(study):
        warn(
            "sample_weight has fractions, but it counts observations, and so sets the standard "
            "errors. If these are a survey's weights, pass them as sampling_weight."
        )
    return study


def _has_fractions(study: Study) -> bool:
    """In memory, this leaves aside the totals of y's rows, which are in the data's weights."""
    data = study.problem.data
    if data.is_in_memory:
        return _is_any_fractional(study.sample_weight)
    return data.total(_is_any_weight_fractional, combine=max)


def _is_any_weight_fractional(rows: Rows) -> bool:
    return _is_any_fractional(rows.weights)


def _is_any_fractional(weights: Array) -> bool:
    return bool((np.abs(weights - weights.round()) > 1e-6 * weights).any())


def _read_on_dask(
    features: Any, arguments: RowArguments, names: Names | None, drops_gaps: bool
) -> Study:
    for name in ("cluster", "sampling_weight", "strata"):
        if getattr(arguments, name) is not None:
            raise ValueError(f"{name} does not work with Dask data. Use X.compute().")
    if drops_gaps or arguments.subset is not None:
        raise ValueError(
            "subset and missing='drop' do not work with Dask data. It has no design to keep, so "
            "drop the rows yourself, as with X[X['age'] > 65] or X.dropna()."
        )
    offset = deepcopy(arguments.offset)  # a later change to it must not reach the result
    try:
        problem = read_problem(features, arguments.y, arguments.sample_weight, None, offset, names)
        _ = problem.summary  # making it checks X's values
    except (RowError, BadColumns) as error:
        inputs = _inputs(features, arguments.y, offset)
        advice = f"Fill them in, or drop those rows, {DROPPING_ON_DASK}"
        raise as_the_user_sees(error, None, inputs, advice, names) from None
    return Study(
        problem=problem,
        has_offset=offset is not None,
        sampling=None,
        sample_weight=arguments.sample_weight,
        table=None,
        spare_columns={},
        given_rows=None,
        left_out={},
    )


def _read_in_memory(
    X: Any,
    features: Any,
    arguments: RowArguments,
    formula: str | None,
    names: Names | None,
    drops_gaps: bool,
) -> Study:
    """`features` is X without the columns that other arguments name."""
    weights = _read_weights(arguments, X)
    parsed = None
    if formula is not None:
        parsed = _parse(formula, X, features)
        features = X.take(parsed.used, axis=1)

    inputs = _inputs(features, arguments.y, arguments.offset)
    kept, left_out = choose_rows(inputs, arguments.subset, weights, drops_gaps, names)
    inputs = take_inputs(inputs, kept)
    if "offset" in inputs:
        inputs["offset"] = deepcopy(inputs["offset"])  # a later change must not reach the result
    weights = take_rows("weights", weights, kept)
    if arguments.sampling_weight is not None and len(weights):
        weights /= weights.mean()
    try:
        problem, table = _read_used_rows(inputs, weights, parsed, names)
        n_used = problem.summary.n_rows  # making the summary checks X's values
    except (RowError, BadColumns) as error:
        raise as_the_user_sees(error, kept, inputs, _GAP_ADVICE, names) from None
    given_rows = GivenRows.of(X, n_used + sum(left_out.values()), kept)

    sampling = None
    if arguments.is_survey:
        _require_one_respondent_a_row(arguments, problem, weights)
    if arguments.is_survey or arguments.cluster is not None:
        sampling = read_sampling(
            arguments.cluster, arguments.strata, given_rows.is_used, arguments.is_survey
        )
    return Study(
        problem=problem,
        has_offset=arguments.offset is not None,
        sampling=sampling,
        sample_weight=None if arguments.sample_weight is None else weights,
        table=table,
        spare_columns=spare_columns(X, set(features.columns), kept) if is_table(X) else {},
        given_rows=given_rows,
        left_out=left_out,
    )


def _read_weights(arguments: RowArguments, X: Any) -> Array | None:
    name = "sample_weight" if arguments.sampling_weight is None else "sampling_weight"
    if getattr(arguments, name) is None:
        return None
    weights = non_negative(name, getattr(arguments, name))
    require_length(name, weights, np.shape(X)[0])
    return weights


def _parse(formula: str, X: Any, unclaimed: Any) -> Any:
    if not find_spec("formulaic"):
        raise ImportError("Formulas need formulaic: install softmax-numba's 'formula' extra.")
    from .formula.parsing import ParsedFormula

    return ParsedFormula(formula, list(X.columns), list(unclaimed.columns))


def _inputs(X: Any, y: Any, offset: Any) -> dict[str, Any]:
    """Return the inputs that may have gaps, as inputs/missing.py takes them."""
    return {"X": X, "y": y} if offset is None else {"X": X, "y": y, "offset": offset}


def _read_used_rows(
    inputs: dict[str, Any], weights: Array | None, parsed: Any, names: Names | None
) -> tuple[Problem, VariableTable | None]:
    """Return the problem, and the variables of the `parsed` formula if there is one."""
    y = inputs["y"]
    offset = inputs.get("offset")
    if parsed is None or not len(inputs["X"]):  # a table with no rows is refused by the reader
        return read_problem(inputs["X"], y, weights, None, offset, names), None
    from .formula.new_expansion import fit_formula

    formula = fit_formula(parsed, inputs["X"])
    problem = read_problem(formula.matrix, y, weights, None, offset, None)
    return replace(problem, schema=formula.schema), formula.table


def _require_one_respondent_a_row(
    arguments: RowArguments, problem: Problem, weights: Array | None
) -> None:
    """A row of counts has its total multiplied into its weight, which shows it."""
    assert isinstance(problem.data, Rows)
    given = 1 if weights is None else weights
    has_counts = not np.allclose(problem.data.weights, given, rtol=NEARLY_ONE)
    if has_counts or arguments.sample_weight is not None:
        raise ValueError(
            "A survey design needs one respondent a row, so it takes neither sample_weight nor "
            "counts as y. Pass the survey's weights as sampling_weight."
        )
