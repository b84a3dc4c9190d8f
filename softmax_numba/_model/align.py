"""An earlier model as the start of a new fit."""

import numpy as np

from .._inputs.arguments import listing
from .._inputs.schema import Schema
from .._types import Array
from .model import Model


def aligned_theta(init: Model, schema: Schema, classes: Array) -> Array:
    """init's coefficients for these features and classes: (features + 1, K), intercepts last."""
    if not isinstance(init, Model):
        raise ValueError(f"init must be a Model or None, not {type(init).__name__}.")
    if init.classes.tolist() != classes.tolist():
        raise ValueError(f"init has classes {listing(init.classes)}, but y has {listing(classes)}.")
    if init.coef.shape[1] != schema.n_features:
        raise ValueError(
            f"init has {init.coef.shape[1]:,} features, but X has {schema.n_features:,}."
        )
    coef, names = init.coef, schema.given_names
    if names and sorted(names) == sorted(init.feature_names):
        coef = coef[:, np.argsort(init.feature_names)[np.argsort(np.argsort(names))]]
    return np.vstack([coef.T, init.intercept])
