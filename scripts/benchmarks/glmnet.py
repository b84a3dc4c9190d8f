"""Paths by R's glmnet, which glmnet.R serves."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from .cpu import Timing
from .processes import glmnet_process
from .sources import Dataset, Options


class PeerPath(NamedTuple):
    timing: Timing
    penalties: list[float]  # a peer may stop before the last that it was given
    objectives: list[float]  # none if the peer standardised the columns itself

    @classmethod
    def cut_off(cls, limit: float) -> "PeerPath":
        return cls(Timing(limit, is_cut_off=True), [], [])


def glmnet(
    data: Dataset,
    options: Options,
    penalties: Sequence[float] = (),
    folds: Sequence[int] = (),
    limit: float = math.inf,
) -> PeerPath:
    """Time a path, at glmnet's own penalties if none are given. With `folds`, cross-validate it."""
    X, y = data
    process = glmnet_process()
    arrays = {"X": X.T, "y": y, "penalties": penalties, "folds": folds}  # R stores by column
    with TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.ascontiguousarray(values, float).tofile(Path(folder, name))
        grouped = options.get("grouped", False)
        standardize = options.get("standardize", False)
        request = ["path", folder, options["l1_ratio"], grouped, standardize]
        answer = process.ask(*request, cpu_limit=limit)
    if answer is None:
        return PeerPath.cut_off(limit)
    seconds, fitted_penalties, objectives = answer
    if seconds > limit:
        return PeerPath.cut_off(limit)
    return PeerPath(Timing(seconds), fitted_penalties, objectives)
