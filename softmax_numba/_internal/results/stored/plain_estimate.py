"""The fit behind an `Inference`, with its training rows, to and from plain data."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...errors import warn
from ...inference.estimate import Estimate
from ...inference.estimated_columns import EstimatedColumns
from ...inference.given_rows import GivenRows
from ...inference.variance.sampling_design import Sampling
from ...inference.variance.shares import Shares
from ...rows.basis import Basis
from ...rows.rows import Rows, Targets
from ...types import Matrix, Plain
from .plain_model import restore_schema, store_schema

_CHECKED_ROWS = 100


def store_estimate(estimate: Estimate, with_spare_columns: bool) -> Plain:
    """The spare columns are those of X that the fit never used. They may name people."""
    return {
        # The data.
        "classes": estimate.classes,
        "layout": _store_layout(estimate.columns),
        "rows": _store_rows(estimate.data),
        "variables": estimate.table,
        "spare_columns": estimate.spare_columns if with_spare_columns else None,
        "given_rows": _store_given_rows(estimate.given_rows),
        "left_out": estimate.left_out,
        "sampling": _store_sampling(estimate.sampling),
        "shares": _store_shares(estimate.shares),
        "total_weight": estimate.total_weight,
        "has_offset": estimate.has_offset,
        "has_frequencies": estimate.has_frequencies,
        # The terms that theta belongs to: [(X - shift) * scale, 1] @ mixing.
        "shift": estimate.basis.shift,
        "scale": estimate.basis.scale,
        "mixing": estimate.mixing,
        # The fit.
        "firth": estimate.firth,
        "is_separated": estimate.is_separated,
        "theta": estimate.theta,
        "least_objective": estimate.least_objective,
        "converged": estimate.converged,
        "n_iter": estimate.n_iter,
        "gap": estimate.gap,
        "loglik": estimate.loglik,
        "loglik_null": estimate.loglik_null,
        # Its uncertainty.
        "covariance": estimate.covariance,
        "errors": estimate.errors,
        "df": estimate.df,
        "tests_by_ratio": estimate.tests_by_ratio,
        "likelihood_ratios": list(estimate.likelihood_ratios.items()),
    }


def restore_estimate(stored: Plain) -> Estimate:
    estimate = Estimate(
        classes=stored["classes"],
        columns=_restore_layout(stored["layout"]),
        data=_restore_rows(stored["rows"], len(stored["classes"])),
        table=stored["variables"],
        spare_columns=stored["spare_columns"],
        given_rows=_restore_given_rows(stored["given_rows"]),
        left_out=stored["left_out"],
        sampling=_restore_sampling(stored["sampling"]),
        shares=_restore_shares(stored["shares"]),
        total_weight=stored["total_weight"],
        has_offset=stored["has_offset"],
        has_frequencies=stored["has_frequencies"],
        basis=Basis(shift=stored["shift"], scale=stored["scale"], has_intercept=True),
        mixing=stored["mixing"],
        firth=stored["firth"],
        is_separated=stored["is_separated"],
        theta=stored["theta"],
        least_objective=stored["least_objective"],
        converged=stored["converged"],
        n_iter=stored["n_iter"],
        gap=stored["gap"],
        loglik=stored["loglik"],
        loglik_null=stored["loglik_null"],
        covariance=stored["covariance"],
        errors=stored["errors"],
        df=stored["df"],
        tests_by_ratio=stored["tests_by_ratio"],
        likelihood_ratios=dict(stored["likelihood_ratios"]),
    )
    if estimate.table is not None and not _formula_gives_its_rows(estimate):
        warn(
            "This result's formula no longer gives the columns that it was fitted on. Its "
            "coefficients and tests stand, but not its predictions or effects. Fit it again."
        )
    return estimate


def _formula_gives_its_rows(estimate: Any) -> bool:
    """A formula runs formulaic's and NumPy's functions, which may have changed since the fit."""
    n_rows = len(estimate.data.weights)
    sample = np.arange(0, n_rows, max(1, n_rows // _CHECKED_ROWS))
    variables = {name: values[sample] for name, values in estimate.table.items()}
    try:
        found = estimate.columns.schema.expand(variables, len(sample), 0, "error")
    except ValueError:
        return False
    fitted = estimate.data.X[sample]
    if found.shape != fitted.shape:
        return False
    difference = abs(sparse.csr_array(found) - sparse.csr_array(fitted))
    return bool((difference.sum(axis=0) <= 1e-9 * abs(fitted).sum(axis=0)).all())


def _store_layout(layout: EstimatedColumns) -> Plain:
    return {
        "schema": store_schema(layout.schema),
        "features": layout.features,
        "sources": layout.sources,
        "spans": [(span.start, span.stop) for _, span in layout.spans],
    }


def _restore_layout(stored: Plain) -> EstimatedColumns:
    schema = restore_schema(stored["schema"])
    columns = [column for column, _ in schema.spans()]
    spans = [range(start, stop) for start, stop in stored["spans"]]
    return EstimatedColumns(
        schema=schema,
        features=stored["features"],
        sources=stored["sources"],
        spans=list(zip(columns, spans, strict=True)),
    )


def _store_rows(data: Any) -> Plain:
    if not data.is_in_memory:
        # A task graph names our private functions, so only the same release can open it.
        return {"on_dask": replace(data)}
    return {
        "X": _store_matrix(data.X),
        "targets": data.targets.values,
        "weights": data.weights,
        "offset": data.offset,
    }


def _restore_rows(stored: Plain, n_classes: int) -> Any:
    if "on_dask" in stored:
        return stored["on_dask"]
    return Rows(
        X=_restore_matrix(stored["X"]),
        targets=Targets(stored["targets"], n_classes),
        weights=stored["weights"],
        offset=stored["offset"],
    )


def _store_matrix(X: Matrix) -> Any:
    """A sparse matrix is taken apart, because its own pickle names SciPy's private modules."""
    if isinstance(X, np.ndarray):
        return X
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}


def _restore_matrix(stored: Any) -> Matrix:
    if not isinstance(stored, dict):
        return stored
    parts = stored["data"], stored["indices"], stored["indptr"]
    return sparse.csr_array(parts, stored["shape"])


def _store_given_rows(rows: GivenRows | None) -> Plain | None:
    if rows is None:
        return None
    return {"is_used": rows.is_used, "index_digest": rows.index_digest}


def _restore_given_rows(stored: Plain | None) -> GivenRows | None:
    if stored is None:
        return None
    return GivenRows(is_used=stored["is_used"], index_digest=stored["index_digest"])


def _store_sampling(sampling: Sampling | None) -> Plain | None:
    if sampling is None:
        return None
    return {
        "units": sampling.units,
        "strata": sampling.strata,
        "n_peers": sampling.n_peers,
        "n_units": sampling.n_units,
        "n_strata": sampling.n_strata,
    }


def _restore_sampling(stored: Plain | None) -> Sampling | None:
    if stored is None:
        return None
    return Sampling(
        units=stored["units"],
        strata=stored["strata"],
        n_peers=stored["n_peers"],
        n_units=stored["n_units"],
        n_strata=stored["n_strata"],
    )


def _store_shares(shares: Shares | None) -> Plain | None:
    if shares is None:
        return None
    return {"frequencies": shares.frequencies, "has_counts": shares.has_counts}


def _restore_shares(stored: Plain | None) -> Shares | None:
    if stored is None:
        return None
    return Shares(frequencies=stored["frequencies"], has_counts=stored["has_counts"])
