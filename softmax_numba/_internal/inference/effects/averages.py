"""Averages as tables, with their standard errors and comparisons.

By the delta method, a mean whose derivative by the coefficients is J has the variance J V J^T. That
takes the rows as fixed. Under clusters or a design, and for groups, the rows are a sample too, and
row_variance.py gives what that adds.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ...rows.rows import Rows
from ...types import Array
from ..estimate import Estimate
from ..given_rows import has_weight
from ..result_tables import axes_of, critical_value, product_index, wald_table
from ..variance.blind_spots import BlindSpots, unit_numbers
from ..variance.covariance import multiply
from ..variance.sampling_design import Sampling
from .margins import Averages
from .row_variance import Influence, References, RowMoments, independent_moments, sampled_moments


class _Comparison(NamedTuple):
    references: References
    is_shown: Array  # (groups, values): false for the references themselves
    has_reference: Array  # (groups, 1): false where the first value has no rows


def probability_table(estimate: Estimate, averages: Averages, level: float) -> pd.DataFrame:
    """Return mean probabilities, with limits found on the logit scale so as to stay in [0, 1]."""
    p = _as_column(averages, averages.cells.means).clip(0, 1)
    se = _as_column(averages, _errors_of_means(estimate, averages))
    reach = critical_value(level, estimate.df) * se / np.maximum(p * (1 - p), 1e-300)
    columns = {
        "probability": p,
        "se": se,
        "lower": expit(logit(p) - reach),
        "upper": expit(logit(p) + reach),
    }
    index = _index(estimate, averages)
    return pd.DataFrame(columns, index if index.nlevels > 1 else index.get_level_values(0))


def effect_table(estimate: Estimate, averages: Averages, level: float) -> pd.DataFrame:
    """Return mean effects with their Wald tests."""
    effects = _as_column(averages, averages.cells.means)
    se = _as_column(averages, _errors_of_means(estimate, averages))
    index = _index(estimate, averages)
    return wald_table("effect", effects, se, level, estimate.df, index)


def comparison_table(
    estimate: Estimate, averages: Averages, is_ratio: bool, level: float
) -> pd.DataFrame:
    """Take the index's first variable with several values, and set each against its first.

    A ratio is found as a difference of logarithms.
    """
    comparison = _plan_comparison(averages)
    at_reference = np.ix_(*comparison.references)
    means = averages.cells.means
    with np.errstate(all="ignore"):  # a probability can round to zero
        values = np.log(means) if is_ratio else means
        slopes = 1 / means if is_ratio else np.ones(means.shape)
        changes = values - values[at_reference]
        se = _errors_of_changes(estimate, averages, comparison.references, slopes)
        changes = _as_column(averages, np.where(comparison.has_reference, changes, np.nan))
        se = _as_column(averages, np.where(comparison.has_reference, se, np.nan))
        table = wald_table("estimate", changes, se, level, estimate.df, _index(estimate, averages))
        if is_ratio:
            logarithms = ["estimate", "lower", "upper"]
            table[logarithms] = np.exp(table[logarithms])
            table["se"] *= table["estimate"]
    return table[_as_column(averages, comparison.is_shown)]


def _plan_comparison(averages: Averages) -> _Comparison:
    n_groups, n_values = averages.cells.means.shape
    groups = np.arange(n_groups)
    values = np.arange(n_values)
    n_settings = next((len(each) for each in averages.grid.values() if len(each) > 1), None)
    if n_settings:  # those before it have one value each, so it varies slowest
        references = References(groups, values % max(n_values // n_settings, 1))
        is_shown = np.tile(references.values != values, (n_groups, 1))
        return _Comparison(references, is_shown, np.full((n_groups, 1), True))
    codes = [level.codes for level in averages.groups if len(level.labels) > 1]
    if not codes:
        raise ValueError(
            "compare needs at or over to have a variable with two or more values, as in "
            "at={'age': [30, 60]}."
        )
    keys = np.column_stack(codes).tolist()
    places = {tuple(key): place for place, key in enumerate(keys)}
    found = np.array([places.get((0, *key[1:]), -1) for key in keys])
    is_shown = np.tile((found != groups)[:, None], (1, n_values))
    return _Comparison(References(found.clip(0), values), is_shown, found[:, None] >= 0)


def _errors_of_means(estimate: Estimate, averages: Averages) -> Array:
    """Return each cell's standard error, (groups, values)."""
    variances = estimate.variances_of(averages.jacobian, averages.units)
    moments = _row_moments(estimate, averages, None)
    if moments is not None:
        variances += moments.variances
        variances += _cross_term(
            estimate, averages.jacobian, averages.units, moments.with_gradients
        )
    if blind := estimate.blind_spots:
        seen, is_lone = _as_the_units_see(estimate, blind, averages)
        variances = _known(estimate, blind, variances, averages.jacobian, averages, seen, is_lone)
    return np.sqrt(variances.clip(0))


def _errors_of_changes(
    estimate: Estimate, averages: Averages, references: References, slopes: Array
) -> Array:
    """Return the standard error of f(cell) - f(its reference), where `slopes` is f's derivative."""
    at_reference = np.ix_(*references)

    def change_in(vectors: Array) -> Array:
        scaled = slopes[..., None] * vectors
        return scaled - scaled[at_reference]

    jacobian = change_in(averages.jacobian)
    variances = estimate.variances_of(jacobian, averages.units)
    moments = _row_moments(estimate, averages, references)
    if moments is not None:
        own = slopes**2 * moments.variances
        shared = slopes * slopes[at_reference] * moments.with_reference
        variances += own + own[at_reference] - 2 * shared
        variances += _cross_term(
            estimate, jacobian, averages.units, change_in(moments.with_gradients)
        )
    if blind := estimate.blind_spots:
        seen, is_lone = _as_the_units_see(estimate, blind, averages)
        is_lone |= is_lone[references.groups]
        variances = _known(estimate, blind, variances, jacobian, averages, change_in(seen), is_lone)
    return np.sqrt(variances.clip(0))


def _as_the_units_see(
    estimate: Estimate, blind: BlindSpots, averages: Averages
) -> tuple[Array, Array]:
    """Return what the rows' variance shows of the sandwich's blind spots, and where it is blind.

    With a term for each cluster, each cluster's error is in its own rows' values, so the spread of
    those shows it. The first array has each cell's derivative along each unseen direction, through
    its owner's rows alone. The second tells which groups lie in one cluster, and have no spread.
    """
    weights = averages.cells.weights
    seen = np.zeros((*averages.cells.means.shape, 0))
    if len(blind.owners):
        sums = estimate.data.total(_through_owners, averages, blind, estimate.sampling)
        seen = sums.reshape(*sums.shape[:2], sums.shape[2] * sums.shape[3]) / weights[:, None, None]
    if estimate.sampling is None:
        return seen, np.full(len(weights), False)
    groups = estimate.data.total(averages.cells.groups_of)
    is_counted = estimate.data.total(has_weight)
    units = pd.Series(estimate.sampling.units[is_counted]).groupby(groups[is_counted])
    return seen, np.array(units.min() == units.max())


def _through_owners(
    rows: Rows, averages: Averages, blind: BlindSpots, sampling: Sampling | None
) -> Array:
    """Sum the derivatives through each owner's rows: (groups, values, classes, directions)."""
    n_groups, n_values = averages.cells.means.shape
    K = rows.targets.n_classes
    directions = averages.units @ blind.directions
    groups = averages.cells.groups_of(rows)
    units = unit_numbers(rows, sampling)
    owned = np.flatnonzero(np.isin(units, blind.owners) & has_weight(rows))
    sums = np.zeros((n_groups, n_values, K, len(blind.owners)))
    members = pd.Series(owned).groupby([units[owned], groups[owned]]).indices
    for (unit, group), places in members.items():
        is_own = blind.owners == unit
        along = averages.sums_of(rows, owned[places])[:, 1:].reshape(n_values, K, len(directions))
        sums[group][..., is_own] = along @ directions[:, is_own]
    return sums


def _known(
    estimate: Estimate,
    blind: BlindSpots,
    variances: Array,
    jacobian: Array,
    averages: Averages,
    seen: Array,
    is_lone: Array,
) -> Array:
    """Return the cells' variances, with NaN for those that the units cannot estimate."""
    n_terms, K = estimate.theta.shape
    by_theta = estimate.by_theta(jacobian, averages.units).reshape(-1, K, n_terms)
    is_unknown = blind.are_in(by_theta, seen.reshape(len(by_theta), K, len(blind.owners)))
    is_unknown |= blind.are_zero(by_theta, variances.ravel())
    return blind.hide(variances, is_unknown.reshape(variances.shape) | is_lone[:, None])


def _row_moments(
    estimate: Estimate, averages: Averages, references: References | None
) -> RowMoments | None:
    """Return what the draw of the rows adds, or None if they count as fixed."""
    are_a_sample = estimate.sampling is not None or bool(averages.groups)
    if not are_a_sample or not averages.cells.means.size:
        return None
    # If the model is right, as model-based errors assume, gradients and values are uncorrelated.
    theta = None if estimate.is_model_based else estimate.mixing @ estimate.theta
    influence = Influence(averages.cells, references, estimate.basis, theta)
    if estimate.sampling is None:
        shares = estimate.shares
        return estimate.data.total(independent_moments, influence, shares, combine=RowMoments.plus)
    return estimate.data.total(sampled_moments, influence, estimate.sampling)


def _cross_term(estimate: Estimate, jacobian: Array, units: Array, with_gradients: Array) -> Any:
    """Return 2 cov(a, s) H^-1 J^T for each cell, in the notation of row_variance.py."""
    if estimate.is_model_based:
        return 0.0
    through_theta = multiply(estimate.by_theta(jacobian, units), estimate.inverse_information)
    with_gradients = estimate.by_theta(with_gradients, estimate.mixing)
    return 2 * np.einsum("ij,ij->i", through_theta, with_gradients).reshape(jacobian.shape[:-1])


def _as_column(averages: Averages, by_cell: Array) -> Array:
    """Flatten (groups, values) in a table's order: settings, then groups, then the rest."""
    n_groups, n_values = by_cell.shape
    n_settings = math.prod(map(len, averages.grid.values()))
    return by_cell.reshape(n_groups, n_settings, n_values // n_settings).swapaxes(0, 1).ravel()


def _index(estimate: Estimate, averages: Averages) -> pd.MultiIndex:
    """Return the index of `_as_column`'s rows."""
    inner: dict[str, Any] = {"class": estimate.classes}
    if averages.effect_names is not None:
        inner["term"] = averages.effect_names
    # Each level needs a name of its own, and a variable may be called "class" or be in both lists.
    taken = [*inner]
    settings = {}
    for name, values in averages.grid.items():
        while name in taken:
            name = f"{name} (set)"
        taken.append(name)
        settings[name] = values
    groups = []
    for level in averages.groups:
        while level.name in taken or level.name in averages.grid:
            level = level._replace(name=f"{level.name} (observed)")
        taken.append(level.name)
        groups.append(level)
    # The groupings share one axis, since only some combinations of their labels occur.
    return product_index([*axes_of(settings), groups, *axes_of(inner)])
