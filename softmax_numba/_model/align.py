"""An earlier model as the start of a new fit."""

import numpy as np

from .._errors import listing
from .._inputs.arguments import positions_in
from .._inputs.schema import Schema
from .._types import Array
from .model import Model


def aligned_theta(init: Model, schema: Schema, classes: Array) -> Array:
    """init's coefficients for these features and classes: (features + 1, K), intercepts last.

    What init lacks is zero. Features that share no name with init's are matched by position.
    """
    if not isinstance(init, Model):
        raise ValueError(f"init must be a Model or None, not {type(init).__name__}.")
    old_classes = positions_in(init.classes.tolist(), classes.tolist())
    if (old_classes < 0).all():
        raise ValueError(f"init has classes {listing(init.classes)}, but y has {listing(classes)}.")
    theta = np.where(old_classes < 0, 0.0, init._state.full_theta()[:, old_classes])
    if names := schema.given_names:
        old_rows = positions_in(init.feature_names, names)
        if (old_rows >= 0).any():
            return np.vstack([np.where(old_rows[:, None] < 0, 0.0, theta[old_rows]), theta[-1]])
    if len(theta) - 1 != schema.n_features:
        raise ValueError(
            f"init has {len(theta) - 1:,} features, but X has {schema.n_features:,}, and they "
            "share no names. Pass a model of the same columns, or no init."
        )
    return np.ascontiguousarray(theta)
