"""The fit behind an `Inference` of releases 0.1.0 to 0.3.0, as version 1 stores it.

Each step brings the old attributes to those of the next release. 0.3.0 may also have opened an
earlier pickle and stored it again, so a result's parts need not all be of one release.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ....types import Plain
from .schemas import convert_schema


def convert_estimate(record: Any, model: Any, n_obs: float) -> Plain:
    old = SimpleNamespace(**vars(record))
    if hasattr(old, "design"):
        _from_0_1_0(old)
    elif hasattr(old, "loss"):
        _from_0_2_0(old)
    else:
        # Which rows were left out was not recorded.
        old.is_used = None if old.left_out else np.full(len(old.data.weights), True)
    shift, scale = old.basis[:2]
    return {
        "classes": old.classes,
        "layout": _convert_layout(old.layout),
        "rows": _convert_rows(old.data),
        "variables": _convert_variables(old.table),
        "spare_columns": old.groups,
        "given_rows": _convert_given_rows(old.is_used),
        "left_out": old.left_out,
        "sampling": _convert_sampling(old.sampling, len(old.data.weights)),
        "total_weight": n_obs,
        "has_offset": old.has_offset,
        "has_frequencies": False,  # not recorded; it only adds a line to the printout
        "shift": shift,
        "scale": scale,
        "mixing": old.mixing,
        "firth": old.firth,
        "is_separated": False,  # not recorded either
        "theta": old.theta,
        "least_objective": old._least,
        "converged": model.converged,
        "n_iter": model.n_iter,
        "gap": model.gap,
        "loglik": old.loglik,
        "loglik_null": old.loglik_null,
        "covariance": old.covariance,
        "errors": old.errors,
        "df": old.df,
        "tests_by_ratio": old.tests_by_ratio,
        "likelihood_ratios": list(old._ratios.items()),
    }


def _from_0_1_0(old: SimpleNamespace) -> None:
    """It had no formulas, offsets or designs, and did not keep the clusters."""
    shift, scale, n_columns, n_terms = old.loss.basis  # padded for the kernels
    old.basis = shift[:n_columns], scale[:n_columns]
    old.mixing = np.eye(n_terms)
    old.layout = old.design
    old.table = None
    old.has_offset = False
    old.sampling = None
    old.df = np.inf
    old.firth = old.objective is not old.loss
    old.tests_by_ratio = True  # whatever the errors were
    old._ratios = {}
    old._least = old.point[1]
    class_weights = old.loss.summary[1]
    old.loglik_null = float(class_weights @ np.log(class_weights / class_weights.sum()))
    rows = old.loss.data
    _keep_rows_with_weight(old, rows.X, rows.targets, rows.weights, None)


def _from_0_2_0(old: SimpleNamespace) -> None:
    old.basis = old.loss.basis
    old.tests_by_ratio = old.errors == "model-based"
    old._least = old._outcome[1]
    rows = old.loss.data
    _keep_rows_with_weight(old, rows.X, rows.targets[0], rows.weights, rows.offset)


def _keep_rows_with_weight(
    old: SimpleNamespace, X: Any, targets: Any, weights: Any, offset: Any
) -> None:
    """Until 0.3.0, a result held the rows of weight zero too, and no spare column."""
    old.is_used = weights > 0
    kept = np.flatnonzero(old.is_used)
    old.data = SimpleNamespace(
        X=X[kept],
        targets=(np.ascontiguousarray(targets[:, kept]), len(old.classes)),
        weights=weights[kept],
        offset=None if offset is None else offset[kept],
    )
    if old.table is not None:
        old.table = old.table.iloc[kept]
    if old.sampling is not None:
        units, strata, n_peers, n_units, n_strata = old.sampling
        strata = None if strata is None else strata[kept]
        old.sampling = units[kept], strata, n_peers[kept], n_units, n_strata
    old.groups = None
    old.left_out = {}


def _convert_layout(old: tuple[Any, ...]) -> Plain:
    schema, features, sources, spans = old
    return {
        "schema": convert_schema(schema),
        "features": features,
        "sources": sources,
        "spans": [(span.start, span.stop) for _, span in spans],
    }


def _convert_rows(old: Any) -> Plain:
    X = old.X
    if not isinstance(X, np.ndarray):
        X = {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}
    targets, _ = old.targets
    return {"X": X, "targets": targets, "weights": old.weights, "offset": old.offset}


def _convert_variables(old: Any) -> Any:
    """0.2.0 held a formula's variables in a DataFrame, with a factor as a Categorical."""
    if old is None or isinstance(old, dict):
        return old
    variables = {}
    for name, column in old.items():
        numbers = column.cat.codes if column.dtype == "category" else column
        variables[name] = numbers.to_numpy(float)
    return variables


def _convert_given_rows(is_used: Any) -> Plain | None:
    if is_used is None:
        return None
    return {"is_used": is_used, "index_digest": None}


def _convert_sampling(old: tuple[Any, ...] | None, n_rows: int) -> Plain | None:
    if old is None:
        return None
    units, strata, n_peers, n_units, n_strata = old
    if len(units) != n_rows:
        # 0.3.0 stored a result of 0.2.0 again. It dropped the rows of weight zero, but not their
        # units, so the two can no longer be paired.
        return None
    return {
        "units": units,
        "strata": strata,
        "n_peers": n_peers,
        "n_units": n_units,
        "n_strata": n_strata,
    }
