"""`infer`."""

from typing import TYPE_CHECKING, Any

from .._inputs.arguments import choice, flag, is_dask, listing, require_same_index
from .._inputs.reading import read_problem
from .._machine.threads import using_threads

if TYPE_CHECKING:
    from .._inference.result import Inference


def infer(
    X: Any,
    y: Any,
    *,
    baseline: Any = None,
    sample_weight: Any = None,
    cov: str = "model",
    cluster: Any = None,
    firth: bool = False,
) -> "Inference":
    """Fit the unpenalised model, with an intercept, and give standard errors and tests.

    Args:
        X, y: As for `fit`. A factor's first level is its reference.
        baseline: The class that the others are compared with. By default, the first.
        sample_weight: Frequencies: a weight of 2 is two observations.
        cov: "model" for the inverse information, or "robust" for the HC0 sandwich.
        cluster: A label for each row. It makes the errors cluster-robust, whatever `cov` is.
        firth: Use Firth's bias-reduced estimates, which are finite even under separation.

    Raises:
        SeparationError: No maximum-likelihood estimate exists.
        ValueError: Columns are collinear, or there are too many parameters.
    """
    from .._inference.estimate import Estimate  # these load pandas and much of SciPy
    from .._inference.result import Inference

    robust, firth = choice("cov", cov, "model", "robust") == "robust", flag("firth", firth)
    if cluster is not None and is_dask(X):
        raise ValueError("cluster does not work with Dask data. Use cov='robust', or X.compute().")
    require_same_index(X=X, y=y, cluster=cluster)
    with using_threads(None):
        problem = read_problem(X, y, sample_weight)
        classes = list(problem.classes)
        if baseline is not None and baseline not in classes:
            raise ValueError(f"baseline is {baseline!r}, but y's classes are {listing(classes)}.")
        position = 0 if baseline is None else classes.index(baseline)
        return Inference(Estimate(problem, robust, cluster, firth), position)
