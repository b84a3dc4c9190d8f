"""What `infer` returns."""

from __future__ import annotations  # so that help() shows the names of types

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from ._internal.fitting.progress import Progress
from ._internal.inference import coefficients, hypotheses
from ._internal.inference.display import printout
from ._internal.inference.effects import averages
from ._internal.inference.effects.intervals import probability_intervals
from ._internal.inference.effects.margins import FormulaMargins, Margins
from ._internal.inference.effects.probability_plot import (
    choose_classes,
    plot_grid,
    plot_probabilities,
)
from ._internal.inference.estimate import Estimate
from ._internal.inference.given_rows import rows_used
from ._internal.inputs.arguments import choice, number
from ._internal.jit.threads import cached_property, using_threads
from ._internal.results.stored.pickles import require_known_version, up_to_date, with_version
from ._internal.results.stored.plain_estimate import restore_estimate, store_estimate
from ._internal.types import Array, Axes, Features, Offset, Plain, Unseen
from .model import Model, term_names

Over: TypeAlias = Hashable | ArrayLike | Sequence[Hashable | ArrayLike]


class LikelihoodRatio(NamedTuple):
    """A likelihood-ratio test: its statistic, degrees of freedom and p-value."""

    chi2: float
    df: int
    p: float

    def __getstate__(self) -> Plain:
        return with_version({})  # the fields travel as the tuple's values

    def __setstate__(self, stored: Plain) -> None:
        require_known_version(stored, "LikelihoodRatio")


class Interval(NamedTuple):
    """Confidence limits: two (rows, classes) arrays."""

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

    def __init__(
        self, estimate: Estimate, baseline: int, n_threads: int | None, progress: bool | None = None
    ) -> None:
        self._estimate = estimate
        self._baseline = baseline
        self._n_threads = n_threads
        self._progress = progress
        names = term_names(estimate.columns.names)
        self._coefficients = coefficients.Coefficients(estimate, baseline, names)
        self.model = self._with_pointer_to_rows(Model(estimate.model_state(baseline)))
        self.baseline = estimate.classes.tolist()[baseline]
        self.n_obs = (
            round(estimate.total_weight, 0) if estimate.is_survey else estimate.total_weight
        )
        self.loglik = np.nan if estimate.is_survey else estimate.loglik
        self.loglik_null = np.nan if estimate.is_survey else estimate.loglik_null
        n_parameters = len(names) * (len(estimate.classes) - 1)
        self.aic = -2 * self.loglik + 2 * n_parameters
        self.bic = -2 * self.loglik + float(np.log(self.n_obs)) * n_parameters
        self.pseudo_r2 = 1 - self.loglik / self.loglik_null

    def __getstate__(self) -> Plain:
        return self._as_plain_data(with_spare_columns=False)

    def __setstate__(self, stored: Plain) -> None:
        stored = up_to_date(stored, "Inference")
        estimate = restore_estimate(stored["estimate"])
        Inference.__init__(self, estimate, stored["baseline"], stored["n_threads"])
        self.model = self._with_pointer_to_rows(stored["model"])  # with any edits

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
        has_formula = self._estimate.table is not None
        return FormulaMargins(self._estimate) if has_formula else Margins(self._estimate)

    @cached_property
    def _own_model(self) -> Model:
        """The user may edit `model`, which must change none of our figures."""
        return self._with_pointer_to_rows(Model(self._estimate.model_state(self._baseline)))

    def _with_pointer_to_rows(self, model: Model) -> Model:
        """Make the model's errors mention `rows_used`, if it is asked about the whole table."""
        if self._estimate.left_out and self._estimate.given_rows:
            model._n_rows_given = len(self._estimate.given_rows.is_used)
        return model

    @property
    def rows_used(self) -> Array:
        """A boolean for each row that `infer` was given: whether it was fitted.

        The others were outside `subset`, had weight zero, or were dropped for a gap. A result that
        was stored without this record raises AttributeError.
        """
        return rows_used(self._estimate.given_rows, self._estimate.data)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, indexed both ways by (class, term). It is a copy."""
        index = self._coefficients.index()
        return pd.DataFrame(self._coefficients.covariance(), index=index, columns=index)

    @cached_property
    def lr_test(self) -> LikelihoodRatio:
        """The likelihood-ratio test of all terms against intercepts alone. It ignores clusters."""
        overall = hypotheses.all_terms(self._coefficients)
        chi2 = np.nan
        if not self._estimate.is_survey:
            with using_threads(self._n_threads):
                chi2 = hypotheses.likelihood_ratio(self._estimate, tuple(overall.positions))
        return LikelihoodRatio(
            chi2, overall.df, float(chdtrc(overall.df, chi2)) if overall.df else 1.0
        )

    def table(
        self, level: float = 0.95, *, limits: Literal["wald", "profile"] = "wald"
    ) -> pd.DataFrame:
        """Coefficients and odds ratios by (class, term), with tests and confidence limits.

        Args:
            level: The limits' confidence.
            limits: With "profile", the limits are the profile likelihood's and p is a likelihood
                ratio's; se and z stay Wald's. Under Firth's method the likelihood is penalised.
                It needs model-based errors, and takes several fits for each coefficient.
        """
        level = _confidence(level)
        if choice("limits", limits, "wald", "profile") == "wald":
            return self._coefficients.table(level)
        n_coefficients = len(self._coefficients.index())
        with Progress(self._progress, n_coefficients) as bar, using_threads(self._n_threads):
            return self._coefficients.profile_table(level, bar.finished_fit)

    def test_terms(self) -> pd.DataFrame:
        """A test, as in `test`, for each column of X or term of the formula.

        A term is tested in the model without the interactions that contain it (type II).
        """
        with using_threads(self._n_threads):
            return hypotheses.table_of_terms(self._coefficients)

    def test(
        self, terms: str | Sequence[str], classes: Hashable | Sequence[Hashable] | None = None
    ) -> pd.Series:
        """Test that these terms are all zero, which compares the model with one that lacks them.

        Args:
            terms: A name or a list of names, from `test_terms` or from `table`. A variable's name,
                if no term has it, stands for every term that holds that variable.
            classes: Test only these classes' coefficients against the baseline. By default, all.

        Returns:
            chi2, df and p. The name is "LR" for a likelihood-ratio test, made if the errors are
            model-based, or "Wald". Clusters or a survey design add the F that p comes from.
        """
        hypothesis = hypotheses.named_terms(self._coefficients, terms, classes)
        with using_threads(self._n_threads):
            return hypotheses.run_test(self._estimate, hypothesis)

    def contrast(self, weights: Mapping[tuple[Any, str], float], level: float = 0.95) -> pd.Series:
        """A weighted sum of coefficients, such as {("car", "age"): 1, ("bus", "age"): -1}.

        The keys of `weights` are `table`'s (class, term). Returns estimate, se, z, p, and the lower
        and upper limits at the confidence `level`.
        """
        return self._coefficients.contrast(weights, _confidence(level))

    def predictions(
        self,
        at: Mapping[Any, Any] | None = None,
        level: float = 0.95,
        *,
        over: Over | None = None,
        compare: Literal["difference", "ratio"] | None = None,
    ) -> pd.DataFrame:
        """Each class's probability, averaged over the rows, with its se, lower and upper limits.

        The index is the variables of `at`, those of `over`, and the class. With `over`, clusters
        or a survey design, the errors allow for the rows being a sample too.

        Args:
            at: Such as {"age": [30, 60], "sex": "F"}: gives every row those values, in every
                combination.
            level: The limits' confidence.
            over: Average within groups' own rows. A column's name, a value for each row that
                `infer` was given, or a list of those.
            compare: Take the first variable that has several values, in `at` or else in `over`,
                and set each against its first. The columns are then estimate, se, z, p, lower
                and upper. A ratio's test and limits are found on the log scale.
        """
        estimate = self._estimate
        grid = self._margins.grid(at)
        level = _confidence(level)
        if compare is not None:
            choice("compare", compare, "difference", "ratio")
        with using_threads(self._n_threads):
            means = self._margins.predictions(estimate.data, grid, over)
            if compare is None:
                return averages.probability_table(estimate, means, level)
            return averages.comparison_table(estimate, means, compare == "ratio", level)

    def marginal_effects(
        self,
        level: float = 0.95,
        *,
        at: Mapping[Any, Any] | None = None,
        over: Over | None = None,
        variables: Hashable | Sequence[Hashable] | None = None,
        compare: Literal["difference"] | None = None,
    ) -> pd.DataFrame:
        """Average effects on every class's probability, by (class, term), with Wald tests.

        For a number this is the derivative; for a factor or a boolean, the change from the
        reference level. With a formula, it is by variable, through every term that holds it.

        Args:
            level: The limits' confidence.
            at: As in `predictions`. Its variables lead the index.
            over: As in `predictions`. Its groups come next in the index.
            variables: A name or a list of names: compute only their effects.
            compare: Test whether each effect differs from that at a variable's first value. The
                variable and the columns are as in `predictions`.
        """
        estimate = self._estimate
        grid = self._margins.grid(at)
        level = _confidence(level)
        if compare is not None:
            choice("compare", compare, "difference")
        with using_threads(self._n_threads):
            means = self._margins.effects(estimate.data, grid, over, variables)
            if compare is None:
                return averages.effect_table(estimate, means, level)
            return averages.comparison_table(estimate, means, False, level)

    def plot(
        self,
        variable: Hashable,
        by: Hashable | None = None,
        ax: Axes | None = None,
        *,
        classes: Hashable | Sequence[Hashable] | None = None,
    ) -> Axes:
        """Draw `predictions` along `variable`, with 95% limits. Needs the `plot` extra.

        Args:
            variable: A number, which is drawn as curves, or a factor, as points.
            by: A factor, or a number with at most 12 values, each of which gets its own curves.
                With over three classes or over four values, each class gets a panel.
            ax: The matplotlib axes to draw everything on. By default, a new figure's.
            classes: The class or classes to draw. By default, all; or of two, the second.

        Returns:
            The axes, or the first panel's. Its `figure` has the others.
        """
        chosen = choose_classes(classes, self._estimate.classes)
        at = plot_grid(self._margins, self._estimate.data, variable, by)
        is_factor = bool(self._margins.variable(variable).levels)
        return plot_probabilities(self.predictions(at), at, chosen, is_factor, ax)

    def predict_interval(
        self,
        X: Features,
        level: float = 0.95,
        *,
        offset: Offset | None = None,
        unseen: Unseen = "error",
    ) -> Interval:
        """Confidence limits for `model.predict_proba`: two (rows, classes) arrays.

        `level` is their confidence. `X`, `offset` and `unseen` are as in `Model`.
        """
        level = _confidence(level)
        scores = self._own_model.decision_function(X, offset=offset, unseen=unseen)
        features = self._estimate.columns.schema.encode(X, 0, unseen)
        return Interval(*probability_intervals(self._estimate, features, scores, level))

    def __repr__(self) -> str:
        overall = hypotheses.all_terms(self._coefficients)
        is_clustered = self._estimate.errors == "cluster-robust"  # a likelihood ratio ignores that
        with using_threads(self._n_threads):
            test = hypotheses.run_test(self._estimate, overall, only_wald=is_clustered)
        return printout(self, self._estimate, test)


def _confidence(level: float) -> float:
    return number("level", level, 1, exclusive=True)
