"""Time to the optimum of a ridge fit at penalty 1, against every peer."""

import statistics
import warnings
from typing import Any
from unittest import mock

import numpy as np

import softmax_numba as sn
from softmax_numba._data.rows import Rows

from .measure import header, median_time, objective, row, timed
from .problems import Missing, load
from .race import Result, Settings, race

_DENSE = ["fashion", "letter-standardised", "letter", "shuttle", "satellite", "dna"]
_DENSE += ["probe-float64", "probe-float32"]
_SHAPES = ["two-classes", "many-classes", "wide", "tall", "square", "imbalanced"]
_SKLEARN = ["newton-cholesky", "newton-cg", "lbfgs", "sag"]
_PEERS = [*_SKLEARN, "intelex lbfgs", "cyanure"]


def ridge(settings: Settings) -> None:
    names = settings.choose([*_DENSE, "wordnet"], quick=["digits", "wine"])
    results = _compare("Ridge: time to a gap of 1e-6", names, _PEERS, settings)
    ratios = [
        min(_ratio(r), settings.limit / r["ours"].seconds)  # a lower bound if no peer finished
        for name, r in results.items()
        if name != "wordnet"
    ]
    if ratios:
        print(f"\nGeometric mean over the dense problems: {statistics.geometric_mean(ratios):.1f}x")
    if settings.plot and results:
        _plot(results, settings)


def shapes(settings: Settings) -> None:
    if names := settings.choose(_SHAPES, quick=[]):
        _compare("Other shapes, synthetic", names, _SKLEARN, settings)


def count_passes(X: Any, y: Any) -> int:
    """Loss-and-gradient passes over each row in a default fit."""
    with mock.patch.object(
        Rows, "loss_gradient", autospec=True, side_effect=Rows.loss_gradient
    ) as spy:
        sn.fit(X, y)
    return round(sum(len(call.args[0].weights) for call in spy.call_args_list) / len(y))


def _ratio(results: dict[str, Result]) -> float:
    return min(r.seconds for name, r in results.items() if name != "ours") / results["ours"].seconds


def _compare(title: str, names: list[str], peers: list[str], settings: Settings) -> dict[str, Any]:
    header(title, "problem", "rows x columns, classes", "ours", "passes", "gap", *peers, "ratio")
    table = {}
    for name in names:
        try:
            X, y = load(name)
        except Missing as error:
            row(name, f"missing: {error}")
            continue
        optimum = _value(X, y, sn.fit(X.astype(float), y, tol=1e-12))
        results = table[name] = {"ours": _ours(X, y, optimum, settings)}
        # Try the likely winner first. A peer is stopped once it is well behind the best so far.
        is_large = X.shape[1] * (y.max() + 1) > 2000
        order = peers[1:] + peers[:1] if is_large else peers
        for peer in sorted(order, key=lambda p: p != "sag") if name == "wordnet" else order:
            best = _ratio(results) * results["ours"].seconds if len(results) > 1 else np.inf
            limit = min(settings.limit, max(2.0, 1.5 * best))
            if peer == "newton-cholesky" and X.shape[1] * (y.max() + 1) > 10_000:
                results[peer] = Result(note="too large")
            else:
                results[peer] = race(peer, (X, y, 1.0, "ridge"), optimum, limit, settings)
        shape = f"{X.shape[0]:,} x {X.shape[1]:,}, {y.max() + 1}"
        ours, ratio = results["ours"], _ratio(results)
        verdict = f"{ratio:.1f}x" if ratio < np.inf else f"> {settings.limit / ours.seconds:.0f}x"
        cells = ours, count_passes(X, y), f"{ours.trials[-1][1]:.0e}", *map(results.get, peers)
        row(name, shape, *cells, verdict)
    return table


def _value(X: Any, y: Any, model: sn.Model) -> float:
    return objective(X, y, model.coef, model.intercept, 1.0, "ridge")


def _ours(X: Any, y: Any, optimum: float, settings: Settings) -> Result:
    result, model = Result(median_time(lambda: sn.fit(X, y))), sn.fit(X, y)
    with warnings.catch_warnings(action="ignore", category=sn.ConvergenceWarning):
        for share in (0.1, 0.25, 0.5, 0.75) if settings.plot else ():
            steps = max(1, int(share * model.n_iter))
            seconds, early = timed(lambda steps=steps: sn.fit(X, y, max_iter=steps))  # type: ignore[misc]
            result.trials.append((seconds, _value(X, y, early) / optimum - 1))
    result.trials.append((result.seconds, _value(X, y, model) / optimum - 1))
    return result


def _plot(table: dict[str, dict[str, Result]], settings: Settings) -> None:
    from matplotlib.figure import Figure

    n_rows = (len(table) + 2) // 3
    figure = Figure(figsize=(11, 2.7 * n_rows + 0.5), layout="constrained")
    for i, (name, results) in enumerate(table.items()):
        ax = figure.add_subplot(
            n_rows, 3, i + 1, title=name, xlabel="seconds", ylabel="relative gap"
        )
        for k, solver in enumerate(["ours", *_PEERS]):
            seconds, gaps = np.reshape(sorted(results[solver].trials), (-1, 2)).T
            best = np.maximum(np.minimum.accumulate(gaps), 1e-10)
            ax.loglog(seconds, best, ".-", color=f"C{k - 1}" if k else "black", label=solver)
        ax.axhline(1e-6, color="0.6", linestyle=":")
        ax.tick_params(which="minor", labelbottom=False)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=7)
    assert settings.plot
    figure.savefig(settings.plot, dpi=90)
