"""The rows that a fit or an inference uses.

The others are left out before they are read. So they may hold anything, and they add no level,
class, knot or mean. `inputs` are always X, y and any offset, by those names.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..types import Array
from .arguments import as_floats, is_sparse, positions_in, require_length
from .categories import as_indexable, factorise, factorise_labels, is_categorical
from .gaps import describe_gaps, find_gaps, take_rows
from .labels import NEGLIGIBLE_WEIGHT, refuse_shares

ZERO_WEIGHT = "with weight zero"
_GAPS = "with missing values"


class Selection(NamedTuple):
    kept: Array | None  # the positions of the rows that are used, or None for all
    left_out: dict[str, int]  # the number of rows, by the first reason that applies


def choose_rows(
    inputs: Mapping[str, Any],
    subset: Any,
    weights: Array | None,
    drops_gaps: bool,
    feature_names: Any = None,
) -> Selection:
    """Leave out rows that are outside `subset`, weigh nothing or, if it `drops_gaps`, have one."""
    row_totals = _count_totals(as_indexable("y", inputs["y"]))
    all_weights = [each for each in (weights, row_totals) if each is not None]
    has_zero_weights = any(_is_negligible(each, True).any() for each in all_weights)
    if subset is None and not drops_gaps and not has_zero_weights:
        return Selection(None, {})

    inputs = {name: as_indexable(name, values) for name, values in inputs.items()}
    n_rows = _common_length(inputs)
    if weights is not None:
        require_length("sample_weight", weights, n_rows)
    is_in_subset = np.full(n_rows, True) if subset is None else _read_subset(subset, n_rows)
    reasons = {
        "outside the subset": ~is_in_subset,
        ZERO_WEIGHT: np.any([_is_negligible(each, is_in_subset) for each in all_weights], axis=0),
    }
    if drops_gaps:
        reasons[_GAPS] = np.any([find_gaps(*each).in_row for each in inputs.items()], axis=0)

    is_kept = np.full(n_rows, True)
    left_out = {}
    for reason, is_out in reasons.items():
        if count := int(np.count_nonzero(is_kept & is_out)):
            left_out[reason] = count
        is_kept &= ~is_out
    if left_out and not is_kept.any():
        message = f"Every row is left out or its weight is zero: {describe_counts(left_out)}."
        if _GAPS in left_out:
            message += (
                f" So missing='drop' leaves none. {describe_gaps(inputs, feature_names)} Drop the "
                "worst columns, or to predict, use fit with missing='impute'."
            )
        raise ValueError(message)
    return Selection(np.flatnonzero(is_kept) if left_out else None, left_out)


def describe_counts(left_out: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())


def take_inputs(
    inputs: Mapping[str, Any], kept: Array | None, keeps_classes: bool = False
) -> dict[str, Any]:
    """Return the kept rows of each input.

    With `keeps_classes`, or an offset, y remembers a class whose rows are all left out.
    """
    taken = {name: take_rows(name, values, kept) for name, values in inputs.items()}
    if kept is not None and (keeps_classes or "offset" in inputs):
        taken["y"] = _with_all_classes(taken["y"], inputs["y"])
    return taken


def _with_all_classes(labels: Any, y: Any) -> Any:
    """Return some of y's labels as a categorical, whose categories are all of y's."""
    import pandas as pd

    if labels.ndim != 1 or is_categorical(labels):
        return labels
    labelled = take_rows("y", y, np.flatnonzero(~find_gaps("y", y).in_row))
    try:
        classes = factorise("y", labelled, len(labelled))[0]
        kept_classes, codes = factorise_labels("y", labels, len(labels))
    except ValueError:  # the reader will say what is wrong, if it is in a row that is kept
        return labels
    refuse_shares(labels, kept_classes)
    places = positions_in(classes.tolist(), kept_classes.tolist())
    return pd.Categorical.from_codes(places[codes], classes)


def _count_totals(y: Any) -> Array | None:
    """Return each row's total if y is a matrix of counts, and otherwise None."""
    if y.ndim != 2 or y.shape[1] < 2:
        return None
    try:
        counts = y if is_sparse(y) else as_floats("y", y)
    except ValueError:  # text, which is refused later if its row is used
        counts = y != 0
    return np.ravel(abs(counts).sum(axis=1))


def _is_negligible(weights: Array, is_in_subset: Array | bool) -> Array:
    """Tell which weights are zero, or as good as zero. SAS's files have 5.4e-79 for it."""
    largest = weights.max(initial=0, where=np.isfinite(weights) & is_in_subset)
    return weights <= NEGLIGIBLE_WEIGHT * float(largest)


def _common_length(inputs: dict[str, Any]) -> int:
    for name, values in inputs.items():
        if values.ndim == 0:
            raise ValueError(f"{name} must have a value for each row, but it is {values!r}.")
    if len({values.shape[0] for values in inputs.values()}) > 1:
        lengths = ", ".join(f"{name} has {values.shape[0]:,}" for name, values in inputs.items())
        raise ValueError(f"The numbers of rows must match, but {lengths}.")
    return inputs["y"].shape[0]


def _read_subset(subset: Any, n_rows: int) -> Array:
    import pandas as pd

    values = np.asarray(as_indexable("subset", subset))
    require_length("subset", values, n_rows)
    is_wrong = ~pd.Series(values).isin([0, 1, False, True]).to_numpy()
    if is_wrong.any():
        raise ValueError(
            f"subset must be True or False in every row, but is {values[is_wrong][0]} in row "
            f"{is_wrong.argmax()}. Pass a comparison, such as (X['age'] > 65).fillna(False)."
        )
    return values.astype(bool)
