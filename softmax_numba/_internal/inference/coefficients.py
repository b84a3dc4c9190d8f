"""The coefficients as the user sees them: by name, and for each class against the baseline."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..errors import listing
from ..inputs.arrays import as_floats
from ..jit.threads import cached_property
from ..types import Array
from .estimate import Estimate
from .profile import profile_limits
from .result_tables import axes_of, critical_value, product_index, wald_table


class Coefficients:
    """In tables the intercept comes first. In the estimate it comes last."""

    def __init__(self, estimate: Estimate, baseline: int, names: list[str]) -> None:
        """`names` are the terms', in a table's order."""
        self.estimate = estimate
        self.baseline = baseline
        self.other_classes = [k for k in range(len(estimate.classes)) if k != baseline]
        self.names = names
        self._order = np.roll(np.arange(len(names)), 1)
        self.positions = dict(zip(names, self._order.tolist(), strict=True))  # in the estimate

    def index(self) -> pd.MultiIndex:
        labels = {"class": self.estimate.classes[self.other_classes], "term": self.names}
        return product_index(axes_of(labels))

    @cached_property
    def _raw_covariance(self) -> Array:
        units = self.estimate.units[self._order]
        return self.estimate.against_baseline(units, self.other_classes, self.baseline)[1]

    def covariance(self) -> Array:
        """Return a copy, in the order of `index`. An unknown variance has NaN covariances too."""
        is_unknown = np.isnan(self._variances())
        return np.where(is_unknown | is_unknown[:, None], np.nan, self._raw_covariance)

    def _variances(self) -> Array:
        variances = np.diag(self._raw_covariance).clip(0)
        if self.estimate.blind_spots is None:
            return variances
        # A coefficient moves with its class as it does against the baseline, so one serves.
        jacobian = np.tile(self.estimate.units[self._order], (len(self.other_classes), 1))
        return self.estimate.known(variances, jacobian[:, None])

    def table(self, level: float) -> pd.DataFrame:
        by_term = self.estimate.coefficients(self.baseline)[self._order]
        coef = by_term[:, self.other_classes].T.ravel()
        se = np.sqrt(self._variances())
        table = wald_table("coef", coef, se, level, self.estimate.df, self.index())
        return _with_odds_ratios(table)

    def profile_table(self, level: float, report: Callable[[], None]) -> pd.DataFrame:
        """Return `table` with the profile's limits and p. `report` follows each coefficient."""
        estimate = self.estimate
        if not estimate.is_model_based:
            raise ValueError(
                f"limits='profile' needs model-based errors, but these are {estimate.errors}, "
                "which a likelihood knows nothing of. Use limits='wald'."
            )
        entries = [(j, k) for k in self.other_classes for j in self._order.tolist()]
        z = critical_value(level, estimate.df)
        lower, upper, ratios = profile_limits(estimate, entries, self.baseline, z, report)
        table = self.table(level).assign(p=chdtrc(1, ratios), lower=lower, upper=upper)
        return _with_odds_ratios(table)

    def contrast(self, weights: Any, level: float) -> pd.Series:
        """Estimate a weighted sum of coefficients. `weights` are by (class, term)."""
        estimate = self.estimate
        if not isinstance(weights, Mapping) or not all(type(key) is tuple for key in weights):
            raise ValueError("contrast takes a dict from (class, term) to a weight.")
        jacobian = np.zeros(estimate.theta.shape[::-1])  # (classes, terms)
        for (label, term), weight in weights.items():
            position = self.positions[find_name(term, self.names)]
            k = class_position("class", label, estimate.classes)
            jacobian[k, position] += as_floats("A weight", weight)
        jacobian[self.baseline] -= jacobian.sum(axis=0)  # each coefficient is less the baseline's
        if not (jacobian.any() and np.isfinite(jacobian).all()):
            raise ValueError("contrast needs finite weights, some on a class that is no baseline.")
        value = np.vdot(jacobian @ estimate.units, estimate.theta.T)
        variance = estimate.variances_of(jacobian.reshape(1, -1), estimate.units)
        se = np.sqrt(estimate.known(variance, jacobian[None] @ estimate.units))
        return wald_table("estimate", value, se, level, estimate.df, ["contrast"]).iloc[0]


def _with_odds_ratios(table: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        return table.assign(
            odds_ratio=np.exp(table["coef"]),
            odds_ratio_lower=np.exp(table["lower"]),
            odds_ratio_upper=np.exp(table["upper"]),
        )


def class_position(argument: str, label: Hashable, classes: Array) -> int:
    if label not in list(classes):
        raise ValueError(f"{argument} is {label!r}, but y's classes are {listing(classes)}.")
    return list(classes).index(label)


def find_name(term: object, names: Collection[str]) -> str:
    """Return the name that the user means. formulaic respaces code, so spaces rarely count."""
    if str(term) in names:
        return str(term)
    alike = [name for name in names if name.replace(" ", "") == str(term).replace(" ", "")]
    if len(alike) != 1:
        raise ValueError(f"There is no term {term!r}. The terms are {listing(names, 30)}.")
    return alike[0]


def as_list(given: Any) -> list[Any]:
    """Return an argument that may be one item or several as a list."""
    return list(given) if pd.api.types.is_list_like(given) else [given]
