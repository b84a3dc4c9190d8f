"""A problem for every seed, and a few that are large enough for the solver's other routes."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import softmax


@dataclass
class Problem:
    X: object
    y: np.ndarray
    options: dict = field(default_factory=dict)  # for `fit`
    kind: str = ""
    is_ordinary: bool = True  # nothing in it is more extreme than everyday data

    def __str__(self):
        classes = self.y.shape[1] if self.y.ndim == 2 else self.y.max() + 1
        options = " ".join(f"{name}={_brief(value)}" for name, value in self.options.items())
        kind = self.kind + ", ordinary" * self.is_ordinary
        return f"{kind} | {self.X.shape[0]} x {self.X.shape[1]}, {classes} classes | {options}"


def _brief(value):
    return f"{value.min():.2g}..{value.max():.2g}" if np.ndim(value) else f"{value:.3g}"


# Each shape's share of the seeds, and its least and greatest rows, columns and classes.
SHAPES = {
    "tiny": (0.20, (2, 12), (1, 4), (2, 4)),
    "tall": (0.59, (20, 300), (1, 12), (2, 6)),
    "taller": (0.025, (200, 500), (15, 60), (2, 6)),
    "many classes": (0.03, (40, 200), (1, 5), (7, 20)),
    "wide": (0.15, (4, 25), (20, 50), (2, 4)),
    "wider": (0.005, (10, 60), (400, 1500), (2, 5)),
}


def draw(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice(list(SHAPES), p=[share for share, *_ in SHAPES.values()])
    n, d, K = (int(_log_uniform(rng, low, high + 1)) for low, high in SHAPES[shape][1:])
    K, is_ordinary, traits = min(K, n), rng.random() < 0.4, [shape]

    def has(trait, chance):
        is_drawn = rng.random() < chance
        traits.extend([trait] * is_drawn)
        return is_drawn

    def has_extreme(trait, chance):
        return not is_ordinary and has(trait, chance)

    X = rng.normal(size=(n, d))
    if has("correlated", 0.3):
        X += rng.normal(size=(n, 1)) * rng.uniform(0.5, 4)
    if has("counts", 0.15):
        X = rng.poisson(np.exp(X / X.std()) * _log_uniform(rng, 0.3, 100, d)) * 1.0
    if has("heavy tails", 0.2):
        X *= np.abs(rng.standard_t(4 if is_ordinary else rng.choice([0.5, 1, 2]), (n, d)))
    if is_sparse := has("sparse", 0.25):
        X *= rng.random((n, d)) < rng.uniform(0.05, 0.6)

    prior = np.zeros(K)
    if has("rare class", 0.2):
        prior[rng.integers(K)] = -4 if is_ordinary else -30
    y = _labels(rng, X, K, _log_uniform(rng, 0.2, 4 if is_ordinary else 30), prior)
    if has("soft labels", 0.15):
        y = np.eye(K)[y] + rng.gamma(0.5, size=(n, K)) * (rng.random((n, K)) < rng.random())
        y = y / y.sum(axis=1, keepdims=True) if rng.random() < 0.5 else np.ceil(3 * y)

    if d > 1 and has_extreme("near-collinear", 0.25):
        source, copy = rng.choice(d, 2, replace=False)
        noise = rng.choice([0, 1], p=[0.15, 0.85]) * _log_uniform(rng, 1e-9, 1e-2)
        X[:, copy] = X[:, source] * (1 + noise * rng.normal(size=n))
    if not is_sparse and has("offsets", 0.2):
        X += _log_uniform(rng, 0.1, 100 if is_ordinary else 1e8, d) * (rng.random(d) < 0.5)
    if has_extreme("huge cell", 0.25):
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            X[rng.integers(n), rng.integers(d)] = rng.choice([-1, 1]) * _log_uniform(rng, 1e4, 1e12)
    if has("mixed units", 0.35):
        spread = 100 if is_ordinary else 1e8
        X *= _log_uniform(rng, 1 / spread, spread, d)
    # A fill value, as files mark a gap. Its own generator leaves the other draws alone.
    filling = np.random.default_rng([seed, 1])
    if not is_ordinary and filling.random() < 0.15:
        traits.append("fill value")
        value = filling.choice([-1, 1]) * _log_uniform(filling, 1e12, 1e37)
        X[filling.integers(n), filling.integers(d)] = value
    if has("float32", 0.1):
        X = X.astype(np.float32)

    options = _penalty(rng, X, 1e12 if has_extreme("extreme penalty", 0.5) else 100)
    if has_extreme("extreme weights", 0.2):
        options["sample_weight"] = _log_uniform(rng, *np.sort(_log_uniform(rng, 1e-12, 1e12, 2)), n)
    elif has("weights", 0.25):
        options["sample_weight"] = _log_uniform(rng, 0.1, 10, n)
        options["sample_weight"][K:] *= rng.random(n - K) < 0.9  # each class keeps a row
        if has_extreme("scaled", 0.4):
            options["sample_weight"] *= _log_uniform(rng, 1e-11, 1e11)
    counted = X[options.get("sample_weight", np.ones(n)) > 0]
    if rng.random() < 0.2 and np.ptp(counted, axis=0).all():  # a constant has no standard form
        options["standardize"] = True
    X = sparse.csr_array(X) if is_sparse else X
    return Problem(X, y, options, ", ".join(traits), is_ordinary)


def _log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _labels(rng, X, K, signal, prior=0):
    """Labels from a softmax model. The first K rows hold one of each class."""
    scores = X @ rng.normal(size=(X.shape[1], K))
    scores -= np.median(scores, axis=0)
    scores *= signal / (np.abs(scores).mean() or 1)
    y = np.argmax(scores + prior + rng.gumbel(size=scores.shape), axis=1)
    y[:K] = np.arange(K)
    return y


def _penalty(rng, X, spread):
    d, options = X.shape[1], {"penalty": _log_uniform(rng, 1 / spread, spread)}
    if rng.random() < 0.15:
        options["fit_intercept"] = False
    if rng.random() < 0.1:
        return options | {"penalty": 0}
    if rng.random() < 0.55:
        options["l1_ratio"] = rng.choice([1, 1, 1, 0.99, 0.5, 0.05])
        options["grouped"] = bool(rng.random() < 0.4)
    if rng.random() < 0.25:
        is_free = rng.random(d) < rng.choice([0, min(0.5, 2 / d)])
        options["penalty_factor"] = np.where(is_free, 0, _log_uniform(rng, 0.1, 10, d))
    return options


# Each is named after the route that its size is meant to reach: rows, columns, classes, the share
# of cells that are not zero, and the options.
LARGE = {
    "float32 phase": (12_000, 60, 8, 1, {"penalty": 10}),
    "working set": (60, 1_500, 3, 1, {"penalty": 2, "l1_ratio": 1}),
    "grouped working set": (50, 800, 4, 1, {"penalty": 2, "l1_ratio": 0.9, "grouped": True}),
    "diagonal curvature, ridge": (3_000, 6_000, 3, 0.002, {"penalty": 0.3}),
    "diagonal curvature, lasso": (3_000, 5_000, 3, 0.002, {"penalty": 0.5, "l1_ratio": 1}),
    "wide dense ridge": (40, 5_000, 6, 1, {"penalty": 0.02}),
    "many classes": (1_000, 12, 80, 1, {}),
    "soft labels in float32": (3_000, 30, 5, 1, {"penalty": 0.1}),
}


def large(name):
    (n, d, K, density, options), rng = LARGE[name], np.random.default_rng(0)
    if density < 1:
        count = int(density * n * d)
        cells = rng.integers(n, size=count), rng.integers(d, size=count)
        X = sparse.csr_array((rng.exponential(size=count), cells), shape=(n, d))
    else:
        X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) / 2 + rng.normal(size=d)
    if name == "soft labels in float32":
        return Problem(X.astype(np.float32), softmax(X[:, :K], axis=1), options, name)
    return Problem(X, _labels(rng, X, K, 2), options, name)
