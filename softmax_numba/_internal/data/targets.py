"""What each row should be classified as."""

from typing import NamedTuple, Self

import numpy as np

from ..types import Array


class Targets(NamedTuple):
    """Hard or soft labels. `values` is float64, in the layout that the kernels read."""

    values: Array  # (1, n) class numbers, or (K, n) probabilities
    n_classes: int

    @classmethod
    def of_labels(cls, labels: Array, n_classes: int) -> Self:
        return cls(np.asarray(labels, float)[None], n_classes)

    @property
    def is_soft(self) -> bool:
        return len(self.values) > 1

    def labels(self) -> Array:
        """Return each row's most probable class."""
        return self.values.argmax(axis=0) if self.is_soft else self.values[0].astype(np.intp)

    def probabilities(self) -> Array:
        """Return the targets as an (n, K) array. That is large, so this is for a few rows."""
        if self.is_soft:
            return self.values.T
        return (np.arange(self.n_classes) == self.values.T).astype(float)

    def totals(self, weights: Array) -> Array:
        """Return the weight of each class."""
        if self.is_soft:
            return self.values @ weights
        return np.bincount(self.labels(), weights, self.n_classes)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(np.ascontiguousarray(self.values[:, rows]), self.n_classes)
