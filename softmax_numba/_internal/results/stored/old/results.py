"""The public results of releases 0.1.0 to 0.3.0, as version 1 stores them."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from ....types import Plain
from .schemas import convert_schema


def model_from_tuple(state: tuple[Any, ...]) -> Plain:
    """0.1.0 held a model in a tuple. It had no proven gap, no offsets, and every row of theta."""
    theta, classes, schema, objective, converged, n_iter = state
    return {
        "version": 1,
        "theta": theta,
        "features": None,
        "classes": classes,
        "schema": convert_schema(schema),
        "needs_offset": False,
        "objective": objective,
        "converged": converged,
        "n_iter": n_iter,
        "gap": np.nan,
    }


def rebuild(class_name: str, stored: Plain) -> Any:
    """Return an instance of a public class, from version 1 of its plain form."""
    result = object.__new__(getattr(import_module("softmax_numba"), class_name))
    result.__setstate__(stored)
    return result


def _convert_model(old: Plain) -> Plain:
    return old | {"version": 1, "schema": convert_schema(old["schema"])}


def _convert_path(old: Plain) -> Plain:
    models = old["models"]
    if not isinstance(models, list | tuple):  # 0.1.0 had a sequence of its own
        models = [_model_of_a_path(state, places) for state, places in models._stored]
    return {"version": 1, "penalties": old["penalties"], "models": list(models)}


def _model_of_a_path(state: tuple[Any, ...], places: Any) -> Any:
    """If most of theta was zero, 0.1.0 kept only the rest, with its `places` in the flat array."""
    stored = model_from_tuple(state)
    if places is not None:
        n_classes = len(stored["classes"])
        rows, classes = np.divmod(places, n_classes)
        intercepts_row = stored["schema"]["n_features"]
        kept_rows = np.union1d(rows, intercepts_row)
        theta = np.zeros((len(kept_rows), n_classes))
        theta[kept_rows.searchsorted(rows), classes] = stored["theta"]
        stored |= {"theta": theta, "features": kept_rows[:-1]}
    return rebuild("Model", stored)


def _convert_cross_validation(old: Plain) -> Plain:
    if "path" not in old:
        old = old | _around_one_model(old["model"], old["penalty"], old["scores"])
    return {
        "version": 1,
        "model": old["model"],
        "penalty": old["penalty"],
        "scores": _convert_table(old["scores"]),
        "best": _convert_table(old["best"]),
        "path": old["path"],
        "held_out": old["held_out"],
        "measure": old.get("_measure", "log_loss"),
        "is_weighted": old.get("_is_weighted", False),
    }


def _around_one_model(model: Any, penalty: float, scores: Any) -> Plain:
    """0.1.0 had only the rule "min". It kept no other model, and no held-out probabilities."""
    import pandas as pd

    path = rebuild("Path", {"version": 1, "penalties": np.array([penalty]), "models": [model]})
    chosen = {
        "penalty": penalty,
        "features": path.table()["features"].item(),
        "log_loss": scores.loc[penalty, "log_loss"],
        "accuracy": scores.loc[penalty, "accuracy"],
    }
    best = pd.DataFrame(chosen, pd.Index(["min"], name="rule"))
    return {"path": path, "best": best, "held_out": np.empty((0, len(model.classes)))}


def _convert_table(table: Any) -> Plain:
    columns = {name: column.to_numpy() for name, column in table.items()}
    return {"index": table.index.to_numpy(), "index_name": table.index.name, "columns": columns}


def _convert_inference(old: Plain) -> Plain:
    from .estimates import convert_estimate

    return {
        "version": 1,
        "estimate": convert_estimate(old["_estimate"], old["model"], old["n_obs"]),
        "model": old["model"],
        "baseline": old["_baseline"],
        "n_threads": old.get("_n_threads"),
    }


TO_VERSION_1: dict[str, Callable[[Plain], Plain]] = {
    "Model": _convert_model,
    "Path": _convert_path,
    "CrossValidation": _convert_cross_validation,
    "Inference": _convert_inference,
}
