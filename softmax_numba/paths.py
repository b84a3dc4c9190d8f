"""What `fit_path` and `fit_cv` return."""

from __future__ import annotations  # so that help() shows the types by name

from collections.abc import Sequence
from dataclasses import dataclass

from ._internal.results.measures import ALWAYS_SCORED, MEASURES
from ._internal.results.plots import mark_choices, plot_path, plot_scores
from ._internal.results.stored.pickles import restore_table, store_table, up_to_date, with_version
from ._internal.types import Array, Axes, DataFrame, Plain
from .model import Model


@dataclass(frozen=True, repr=False, eq=False)
class Path:
    """The result of `fit_path`: `models[i]` is the fit at `penalties[i]`.

    Attributes:
        penalties: Those that were fitted, in order.
        models: A `Model` for each.
    """

    penalties: Array
    models: Sequence[Model]

    def table(self) -> DataFrame:
        """By penalty: the number of features with a nonzero coefficient, and the objective."""
        import pandas as pd

        columns = {
            "features": [model._state.n_nonzero for model in self.models],
            "objective": [model.objective for model in self.models],
        }
        return pd.DataFrame(columns, index=pd.Index(self.penalties, name="penalty"))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the largest coefficients against the penalty.

        Returns the matplotlib axes: `ax`, or new ones. Needs the `plot` extra.
        """
        return plot_path(self.penalties, [model._state for model in self.models], ax)

    def __repr__(self) -> str:
        first, last = self.penalties[[0, -1]]
        return f"<Path: {len(self.penalties)} penalties from {first:.4g} to {last:.4g}>"

    def __getstate__(self) -> Plain:
        return with_version({"penalties": self.penalties, "models": list(self.models)})

    def __setstate__(self, stored: Plain) -> None:
        stored = up_to_date(stored, "Path")
        Path.__init__(self, stored["penalties"], stored["models"])


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """The result of `fit_cv`.

    Attributes:
        model: The fit on all rows at `penalty`.
        penalty: The one that `rule` chose.
        scores: By penalty, the held-out log_loss, log_loss_se, accuracy and accuracy_se; and auc
            and auc_se if that is the measure. All are weighted by `sample_weight` and
            `class_weight`.
        best: For the rules "min" and "1se", the penalty, the features and the measures.
        path: The fits on all rows, at every penalty of `scores`.
        held_out: (rows, classes) probabilities at `penalty`, each from a fold that did not train
            on the row. NaN for a row that is dropped, or that no scored fold holds out.
    """

    model: Model
    penalty: float
    scores: DataFrame
    best: DataFrame
    path: Path
    held_out: Array
    _measure: str
    _is_weighted: bool

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the held-out measure and the number of features against the penalty.

        Returns the matplotlib axes: `ax`, or new ones. Needs the `plot` extra.
        """
        measure = MEASURES[self._measure]
        values, errors = measure.plotted(self.scores)
        label = f"held-out {self._qualifier}{measure.label}"
        ax = plot_scores(self.scores.index.to_numpy(), label, values, errors, ax)
        mark_choices(ax, self.path.table()["features"], self.best)
        return ax

    def __repr__(self) -> str:
        chosen = self.scores.loc[self.penalty]
        figures = [f"log-loss {chosen['log_loss']:.4g}", f"accuracy {chosen['accuracy']:.1%}"]
        if self._measure not in ALWAYS_SCORED:
            measure = MEASURES[self._measure]
            figures.append(f"{measure.label} {chosen[measure.column]:.4g}")
        summary = ", ".join(self._qualifier + figure for figure in figures)
        headings = {
            measure.column: self._qualifier + measure.column for measure in MEASURES.values()
        }
        best = self.best.rename(columns=headings)
        table = best.to_string(float_format="{:.4g}".format, index_names=False)
        return f"<CrossValidation: penalty {self.penalty:.4g}, held-out {summary}>\n{table}"

    @property
    def _qualifier(self) -> str:
        return "weighted " if self._is_weighted else ""

    def __getstate__(self) -> Plain:
        fields = {
            "model": self.model,
            "penalty": self.penalty,
            "scores": store_table(self.scores),
            "best": store_table(self.best),
            "path": self.path,
            "held_out": self.held_out,
            "measure": self._measure,
            "is_weighted": self._is_weighted,
        }
        return with_version(fields)

    def __setstate__(self, stored: Plain) -> None:
        stored = up_to_date(stored, "CrossValidation")
        CrossValidation.__init__(
            self,
            model=stored["model"],
            penalty=stored["penalty"],
            scores=restore_table(stored["scores"]),
            best=restore_table(stored["best"]),
            path=stored["path"],
            held_out=stored["held_out"],
            _measure=stored["measure"],
            _is_weighted=stored["is_weighted"],
        )
