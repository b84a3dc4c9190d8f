"""Each column's part of each row's scores.

A score is linear, so with any origin m it splits exactly:

    score = (intercept + coef . m) + sum over features j of coef_j (x_j - m_j)

A column's part is the sum over its own features: its levels, and the term that marks its gaps.
"""

from typing import Any

import numpy as np

from ..inputs.arguments import require_memory
from ..inputs.arrays import is_dask, is_pandas, require_finite, some_columns
from ..inputs.tables import is_table
from ..jit.threads import batches
from ..types import Array, DataFrame, Matrix, Unseen
from .state import State

_VALUES_AT_ONCE = 1 << 18


def contributions(state: State, X: Any, against: Any, unseen: Unseen) -> DataFrame:
    """Return a row for each row of X and class, and a column for each part and the intercept."""
    import pandas as pd
    from scipy import sparse

    names, owners = _parts(state.schema)
    n_classes = len(state.classes)
    width = len(names) + 1
    features = state.nonzero
    coef = state.full_theta()[features]
    rows = _nonzero_features(state, X, unseen)
    n_rows = rows.shape[0]
    job = f"A result of {n_rows:,} rows by {n_classes:,} classes by {width:,} columns"
    require_memory(8 * n_rows * n_classes * width, job, "Explain a part of the rows at a time.")

    # This matrix takes a row's features to its parts, which lie side by side for all classes.
    places = owners[features, None] + width * np.arange(n_classes)
    row_starts = n_classes * np.arange(len(features) + 1)
    shape = len(features), n_classes * width
    to_parts = sparse.csr_array((coef.ravel(), places.ravel(), row_starts), shape=shape)

    origin = np.zeros(len(features)) if against is None else _mean_row(state, against, unseen)
    parts_of_origin = origin @ to_parts
    parts = np.empty((n_rows, n_classes * width))
    for start, stop in batches(n_rows, _VALUES_AT_ONCE / max(shape)):
        product = rows[start:stop] @ to_parts
        is_dense = isinstance(product, np.ndarray)
        parts[start:stop] = (product if is_dense else product.toarray()) - parts_of_origin
    parts[:, width - 1 :: width] = state.theta[-1] + origin @ coef

    labels = X.index.to_flat_index() if is_pandas(X, "DataFrame") else pd.RangeIndex(n_rows)
    row_codes, distinct_labels = labels.factorize()
    index = pd.MultiIndex(  # from codes, so that the classes keep their order
        levels=[distinct_labels, state.classes],
        codes=[row_codes.repeat(n_classes), np.tile(np.arange(n_classes), n_rows)],
        names=["row", "class"],
    )
    rest = "(intercept)" if "intercept" in names else "intercept"
    columns = pd.Index([*names, rest], tupleize_cols=False)
    return pd.DataFrame(parts.reshape(-1, width), index, columns, copy=False)


def _parts(schema: Any) -> tuple[list[Any], Array]:
    """Return the parts' names, and the position among them of each feature's part.

    A formula's parts are its terms, since an interaction belongs to no one column.
    """
    if not schema.has_formula:
        names = [column.name for column, _ in schema.spans()]
        return names, schema.columns_of(np.arange(schema.n_features))
    owners = np.zeros(schema.n_features, np.intp)
    for place, term in enumerate(schema.terms):
        owners[term.positions] = place
    return [term.name for term in schema.terms], owners


def _nonzero_features(state: State, X: Any, unseen: Unseen) -> Matrix:
    """Return X's values of the features that have a coefficient. A table needs no others."""
    if is_dask(X):
        raise ValueError("contributions needs rows in memory. Pass some, as with X.head().")
    if is_table(X):
        state = state.narrowed()
    matrix = state.schema.encode(X, 0, unseen)
    require_finite(matrix, state.schema.given_names)
    features = state.nonzero
    return matrix if len(features) == matrix.shape[1] else some_columns(matrix, features)


def _mean_row(state: State, against: Any, unseen: Unseen) -> Array:
    try:
        rows = _nonzero_features(state, against, unseen)
    except ValueError as error:
        raise ValueError(f"In against, which is read like X: {error}") from error
    n_rows = rows.shape[0]
    if n_rows == 0:
        raise ValueError("against has no rows. Pass some, such as the training rows, or None.")
    if isinstance(rows, np.ndarray):
        return rows.mean(axis=0, dtype=float)
    return np.ones(n_rows) @ rows / n_rows
