"""What `infer` returns."""

from __future__ import annotations  # so that help() shows the names of types

from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import chdtrc, expit, logit, stdtr, stdtrit

from ._internal.data.batches import batches
from ._internal.errors import listing
from ._internal.inference.covariance import probability_limits
from ._internal.inference.display import describe
from ._internal.inference.estimate import Estimate
from ._internal.inference.margins import Averages, FormulaMargins, Grid, Groups, Margins, as_list
from ._internal.inputs.arguments import as_floats, choice, number
from ._internal.lazy import cached_property
from ._internal.machine.threads import using_threads
from ._internal.model.plots import plot_probabilities
from ._internal.stored.estimate import restore_estimate, store_estimate
from ._internal.stored.versions import Plain, require_known_version, up_to_date, with_version
from ._internal.types import Array, Axes, Features, Offset, Unseen
from .model import Model, term_names

Over: TypeAlias = Hashable | ArrayLike | Sequence[Hashable | ArrayLike]


class LikelihoodRatio(NamedTuple):
    chi2: float
    df: int
    p: float

    def __getstate__(self) -> Plain:
        return with_version({})  # the fields travel as the tuple's values

    def __setstate__(self, stored: Plain) -> None:
        require_known_version(stored, "LikelihoodRatio")


class Interval(NamedTuple):
    lower: Array
    upper: Array

    def __getstate__(self) -> Plain:
        return with_version({})  # the fields travel as the tuple's values

    def __setstate__(self, stored: Plain) -> None:
        require_known_version(stored, "Interval")


class Inference:
    """The result of `infer`: each class's log-odds against the baseline, with their uncertainty.

    It holds the training rows, and so does its pickle; `model` does not. With clusters or a survey
    design, each `z` column is a t statistic. Under a design, the likelihood and the figures made
    from it are NaN.

    Attributes:
        model: An ordinary `Model`.
        baseline: The class that the others are compared with.
        n_obs: The number of observations: the sum of `sample_weight`, or the rows with any weight.
        loglik: The log-likelihood at the estimates.
        loglik_null: The log-likelihood with intercepts and any offset alone.
        aic, bic: Akaike's and Schwarz's criteria.
        pseudo_r2: McFadden's R2.
    """

    def __init__(self, estimate: Estimate, baseline: int, n_threads: int | None) -> None:
        self._estimate, self._baseline, self._n_threads = estimate, baseline, n_threads
        self.model = estimate.model(baseline)
        self.baseline = estimate.classes.tolist()[baseline]
        self.n_obs = estimate.weight
        self.loglik, self.loglik_null = estimate.loglik, estimate.loglik_null
        if estimate.is_survey:
            self.n_obs, self.loglik, self.loglik_null = round(self.n_obs, 0), np.nan, np.nan
        n_parameters = len(self._names) * len(self._others)
        self.aic = -2 * self.loglik + 2 * n_parameters
        self.bic = -2 * self.loglik + float(np.log(self.n_obs)) * n_parameters
        self.pseudo_r2 = 1 - self.loglik / self.loglik_null

    def __getstate__(self) -> Plain:
        return self._as_plain_data(with_spare_columns=False)

    def __setstate__(self, stored: Plain) -> None:
        stored = up_to_date(stored, "Inference")
        estimate = restore_estimate(stored["estimate"])
        Inference.__init__(self, estimate, stored["baseline"], stored["n_threads"])
        self.model = stored["model"]  # with any edits

    # A copy stays in this process, so unlike a pickle it keeps the columns that `over` may name.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(deepcopy(self._as_plain_data(with_spare_columns=True), memo))
        return twin

    def _as_plain_data(self, with_spare_columns: bool) -> Plain:
        fields = {
            "estimate": store_estimate(self._estimate, with_spare_columns),
            "model": self.model,
            "baseline": self._baseline,
            "n_threads": self._n_threads,
        }
        return with_version(fields)

    @cached_property
    def _margins(self) -> Margins:
        return (Margins if self._estimate.table is None else FormulaMargins)(self._estimate)

    @cached_property
    def _others(self) -> list[int]:
        return [k for k in range(len(self._estimate.classes)) if k != self._baseline]

    @cached_property
    def _names(self) -> list[str]:
        return term_names(self._estimate.layout.names)

    @cached_property
    def _model(self) -> Model:
        """Our own, since the user may edit `model`."""
        return self._estimate.model(self._baseline)

    @cached_property
    def _coefficients(self) -> tuple[Array, Array]:
        """Their values and their covariance, in the order of `table`."""
        units = np.roll(self._estimate.units, 1, axis=0)
        return self._estimate.compare(units, self._others, self._baseline)

    def _coefficient_index(self) -> pd.MultiIndex:
        return _index({}, {}, {"class": self._estimate.classes[self._others], "term": self._names})

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, indexed both ways by (class, term). It is a copy."""
        index = self._coefficient_index()
        return pd.DataFrame(self._coefficients[1], index=index, columns=index, copy=True)

    @cached_property
    def lr_test(self) -> LikelihoodRatio:
        """The likelihood-ratio test of all terms against intercepts alone. It ignores clusters."""
        dropped = tuple(range(len(self._names) - 1))
        with using_threads(self._n_threads):
            chi2 = np.nan if np.isnan(self.loglik) else self._estimate.likelihood_ratio(dropped)
        df = len(dropped) * len(self._others)
        return LikelihoodRatio(chi2, df, float(chdtrc(df, chi2)) if df else 1.0)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Coefficients and odds ratios by (class, term), with Wald tests and `level` limits."""
        rows = np.append(-1, self._estimate.layout.features)
        coef = self._model._state.theta[rows][:, self._others].T.ravel()
        se = np.sqrt(np.diag(self._coefficients[1]).clip(0))
        table = self._wald("coef", coef, se, level, self._coefficient_index())
        with np.errstate(over="ignore"):
            odds, lower, upper = np.exp(table[["coef", "lower", "upper"]].to_numpy().T)
        return table.assign(odds_ratio=odds, odds_ratio_lower=lower, odds_ratio_upper=upper)

    def test_terms(self) -> pd.DataFrame:
        """A test, as in `test`, for each column of X or term of the formula.

        A term is tested in the model without the interactions that contain it (type II).
        """
        terms, tests = self._estimate.layout.terms, []
        for term in terms:
            above = [j for other in terms if other.factors > term.factors for j in other.positions]
            tests.append(self._test(term.positions, above, self._others))
        index = pd.Index([term.name for term in terms], name="term")
        columns = tests[0].index.rename(tests[0].name) if tests else ["chi2", "df", "p"]
        return pd.DataFrame([list(test) for test in tests], index, columns).astype({"df": int})

    def test(
        self, terms: str | Sequence[str], classes: Hashable | Sequence[Hashable] | None = None
    ) -> pd.Series:
        """Test that these terms are all zero, which compares the model with one that lacks them.

        Args:
            terms: A name or a list of names, from `test_terms` or from `table`.
            classes: Test only these classes' coefficients against the baseline. By default, all.

        Returns:
            chi2, df and p. The name is "LR" for a likelihood-ratio test, made if the errors are
            model-based, or "Wald". A survey design adds the F that p comes from.
        """
        known = {name: [(j - 1) % len(self._names)] for j, name in enumerate(self._names)}
        known |= {term.name: term.positions for term in self._estimate.layout.terms}
        positions = {j for name in as_list(terms) for j in known[_find(name, known)]}
        chosen = set(self._others if classes is None else map(self._class, as_list(classes)))
        if not positions or not chosen - {self._baseline}:
            raise ValueError("test needs a term, and a class other than the baseline.")
        return self._test(sorted(positions), [], sorted(chosen - {self._baseline}))

    def contrast(self, weights: Mapping[tuple[Any, str], float], level: float = 0.95) -> pd.Series:
        """A weighted sum of coefficients, such as {("car", "age"): 1, ("bus", "age"): -1}.

        The keys are `table`'s (class, term). Returns estimate, se, z, p, lower and upper.
        """
        estimate, mix = self._estimate, np.zeros(self._estimate.theta.shape)
        if not isinstance(weights, Mapping) or not all(type(key) is tuple for key in weights):
            raise ValueError("contrast takes a dict from (class, term) to a weight.")
        for (label, term), weight in weights.items():
            row = self._names.index(_find(term, self._names)) - 1
            mix[row, self._class(label)] += as_floats("A weight", weight)
        mix[:, self._baseline] -= mix.sum(axis=1)
        if not (mix.any() and np.isfinite(mix).all()):
            raise ValueError("contrast needs finite weights, some on a class that is no baseline.")
        value = np.vdot(mix.T @ estimate.units, estimate.theta.T)
        se = np.sqrt(estimate.variances_of(mix.T.reshape(1, -1), estimate.units))
        return self._wald("estimate", value, se, level, ["contrast"]).iloc[0]

    def predictions(
        self,
        at: Mapping[Any, Any] | None = None,
        level: float = 0.95,
        *,
        over: Over | None = None,
        compare: Literal["difference", "ratio"] | None = None,
    ) -> pd.DataFrame:
        """Each class's probability, averaged over the rows, with its se, lower and upper limits.

        The index is the variables of `at`, those of `over`, and the class.

        Args:
            at: Such as {"age": [30, 60], "sex": "F"}: gives every row those values, in every
                combination.
            level: The limits' confidence.
            over: Average within groups' own rows. A column's name, a value for each row that
                `infer` was given, or a list of those.
            compare: Set each value of the index's first variable against its first value. The
                columns are then estimate, se, z, p, lower and upper. A ratio's test and limits
                are found on the log scale.
        """
        estimate, grid, z = self._estimate, self._margins.grid(at), self._critical_value(level)
        if compare is not None:
            choice("compare", compare, "difference", "ratio")
        with using_threads(self._n_threads):
            averages = self._margins.predictions(estimate.data, grid, over)
        index = _index(grid, averages.groups, {"class": estimate.classes})
        cells = _cell_numbers(averages).transpose(1, 2, 0, 3).ravel()
        if compare is not None:
            return self._compare(averages, cells, index, compare == "ratio", level)
        p, se = self._means_and_errors(averages, cells)
        p = p.clip(0, 1)
        # On the logit scale, so that the limits stay in [0, 1].
        reach = z * se / np.maximum(p * (1 - p), 1e-300)
        limits = {"lower": expit(logit(p) - reach), "upper": expit(logit(p) + reach)}
        rows = index if index.nlevels > 1 else index.get_level_values(0)
        return pd.DataFrame({"probability": p, "se": se} | limits, rows)

    def marginal_effects(
        self,
        level: float = 0.95,
        *,
        at: Mapping[Any, Any] | None = None,
        over: Over | None = None,
        variables: Hashable | Sequence[Hashable] | None = None,
    ) -> pd.DataFrame:
        """Average effects on every class's probability, by (class, term), with Wald tests.

        For a number this is the derivative; for a factor or a boolean, the change from the
        reference level. With a formula, it is by variable, through every term that holds it.
        `at` and `over` are as in `predictions`, and lead the index. `variables`, a name or a
        list, computes only their effects.
        """
        estimate, grid = self._estimate, self._margins.grid(at)
        with using_threads(self._n_threads):
            terms, averages = self._margins.effects(estimate.data, grid, over, variables)
        index = _index(grid, averages.groups, {"class": estimate.classes, "term": terms})
        cells = _cell_numbers(averages).transpose(1, 0, 3, 2).ravel()
        effects, se = self._means_and_errors(averages, cells)
        return self._wald("effect", effects, se, level, index)

    def plot(self, variable: Hashable, by: Hashable | None = None, ax: Axes | None = None) -> Axes:
        """Draw `predictions` along a variable, with 95% limits, and for each level of `by`.

        Returns the matplotlib axes: `ax`, or new ones. Needs the `plot` extra.
        """
        levels = self._margins.levels(variable)
        at = {} if by is None else {by: self._margins.levels(by)}
        if by == variable or [] in at.values():
            raise ValueError(f"by must be another variable, and a factor, but it is {by!r}.")
        at[variable] = levels or self._margins.range_of(self._estimate.data, variable)
        return plot_probabilities(self.predictions(at), bool(levels), ax)

    def predict_interval(
        self,
        X: Features,
        level: float = 0.95,
        *,
        offset: Offset | None = None,
        unseen: Unseen = "error",
    ) -> Interval:
        """Confidence limits for `model.predict_proba`: two (rows, classes) arrays."""
        estimate, z = self._estimate, self._critical_value(level)
        scores = self._model.decision_function(X, offset=offset, unseen=unseen)
        matrix = estimate.layout.schema.encode(X, 0, unseen)
        limits = np.empty((2, *scores.shape))
        for start, stop in batches(len(scores), 1e6 / (estimate.theta.size * scores.shape[1])):
            terms = estimate.basis.terms(matrix[start:stop][:, estimate.layout.features])
            limits[:, start:stop] = probability_limits(
                terms @ estimate.mixing, scores[start:stop], estimate.covariance, z
            )
        return Interval(*limits)

    def __repr__(self) -> str:
        slopes = list(range(len(self._names) - 1))
        ignores_clusters = self._estimate.errors == "cluster-robust"  # a likelihood ratio would
        overall = self._test(slopes, [], self._others, may_refit=not ignores_clusters)
        return describe(self._estimate, vars(self), overall, self.table())

    def _means_and_errors(self, averages: Averages, cells: Array) -> tuple[Array, Array]:
        means = averages.means[..., 0].ravel()
        mix = _picking(cells, np.ones(len(cells)), len(means))
        return means[cells], self._errors(averages, mix)

    def _errors(self, averages: Averages, mix: sparse.csr_array) -> Array:
        """The standard errors of weighted sums of the cells' means. `mix` is (cells, sums)."""
        estimate = self._estimate
        units = self._margins.units
        jacobian = mix.T @ averages.means.reshape(-1, averages.means.shape[-1])[:, 1:]
        with using_threads(self._n_threads):
            variances = estimate.variances_of(jacobian, units)
            are_rows_a_sample = estimate.sampling or averages.groups
            if are_rows_a_sample and len(variances):
                variances += estimate.row_variances_of(averages.by_row, mix, jacobian, units)
        return np.sqrt(variances.clip(0))

    def _compare(
        self, averages: Averages, cells: Array, index: pd.MultiIndex, is_ratio: bool, level: float
    ) -> pd.DataFrame:
        leading, *rest = index.codes
        first = np.full_like(leading, leading[0])  # a group of gaps has the code -1
        if not rest or (leading == first).all():
            raise ValueError(
                "compare needs at, or else over, to start with two or more values. "
                "Put the variable to compare first."
            )
        places = pd.MultiIndex.from_arrays([leading, *rest])
        partners = places.get_indexer(pd.MultiIndex.from_arrays([first, *rest]))
        is_shown = leading != first
        lacks_partner = partners[is_shown] < 0  # the first value has no rows in that group
        own = cells[is_shown]
        other = cells[partners[is_shown]]
        means = averages.means[..., 0].ravel()
        with np.errstate(all="ignore"):  # a probability can round to zero
            values = np.log(means) if is_ratio else means
            slopes = 1 / means if is_ratio else np.ones(len(means))
            mix = _picking(own, slopes[own], len(means)) - _picking(
                other, slopes[other], len(means)
            )
            changes = np.where(lacks_partner, np.nan, values[own] - values[other])
            se = np.where(lacks_partner, np.nan, self._errors(averages, mix))
            table = self._wald("estimate", changes, se, level, index[is_shown])
            if is_ratio:
                logs = ["estimate", "lower", "upper"]
                table[logs] = np.exp(table[logs])
                table["se"] *= table["estimate"]
        return table

    def _test(
        self, terms: list[int], absent: list[int], classes: list[int], may_refit: bool = True
    ) -> pd.Series:
        with using_threads(self._n_threads):
            return self._estimate.test(terms, absent, classes, self._baseline, may_refit)

    def _class(self, label: Hashable) -> int:
        return class_position("class", label, self._estimate.classes)

    def _critical_value(self, level: float) -> float:
        level = number("level", level, 1, exclusive=True)
        return float(stdtrit(self._estimate.df, (1 + level) / 2))

    def _wald(self, name: str, values: Any, se: Array, level: float, index: Any) -> pd.DataFrame:
        with np.errstate(divide="ignore", invalid="ignore"):  # an effect can be zero by design
            z, reach = values / se, self._critical_value(level) * se
        columns = {name: values, "se": se, "z": z, "p": 2 * stdtr(self._estimate.df, -np.abs(z))}
        return pd.DataFrame(columns | {"lower": values - reach, "upper": values + reach}, index)


def class_position(argument: str, label: Hashable, classes: Array) -> int:
    if label not in list(classes):
        raise ValueError(f"{argument} is {label!r}, but y's classes are {listing(classes)}.")
    return list(classes).index(label)


def _cell_numbers(averages: Averages) -> Array:
    """Each mean's place when they are flattened: (groups, settings, values, classes)."""
    shape = averages.means.shape[:-1]
    return np.arange(np.prod(shape)).reshape(shape)


def _picking(cells: Array, factors: Array, n_cells: int) -> sparse.csr_array:
    """The matrix whose column j takes `factors[j]` times cell `cells[j]`."""
    return sparse.csr_array((factors, (cells, np.arange(len(cells)))), (n_cells, len(cells)))


def _find(term: object, names: Collection[str]) -> str:
    """formulaic respaces code, so spaces count only if they must."""
    alike = [name for name in names if name.replace(" ", "") == str(term).replace(" ", "")]
    if term not in alike and len(alike) != 1:
        raise ValueError(f"There is no term {term!r}. The terms are {listing(names, 30)}.")
    return str(term) if term in alike else alike[0]


def _index(first: Grid, groups: Groups, last: dict[str, Any]) -> pd.MultiIndex:
    """Every combination of the values and groups, in the order given, so `loc` finds it sorted."""
    # The groups share one axis, since only some combinations of their levels occur.
    axes = [{name: (values, np.arange(len(values)))} for name, values in first.items()]
    axes += [{f"{name} (observed)" if name in first else name: groups[name] for name in groups}]
    axes += [{name: (values, np.arange(len(values)))} for name, values in last.items()]
    sizes = [max((len(codes) for _, codes in axis.values()), default=1) for axis in axes]
    places = zip(axes, np.indices(sizes).reshape(len(axes), -1), strict=True)
    parts = [(name, v, codes[at]) for axis, at in places for name, (v, codes) in axis.items()]
    names, levels, codes = zip(*parts, strict=True)
    return pd.MultiIndex(levels, codes, names=names)
