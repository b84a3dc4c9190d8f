"""The benchmark's data. Real sets come from Debian packages and are never committed."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Dataset = tuple[Any, Any]


class Missing(Exception):
    """Data or a peer is not installed. The message says how to get it."""


def _installed(path: str, package: str) -> Path:
    if not Path(path).exists():
        raise Missing(f"run `apt-get install --no-install-recommends {package}`")
    return Path(path)


def _fashion() -> Dataset:
    folder = _installed("/usr/share/datasets/fashion-mnist", "dataset-fashion-mnist")
    images = gzip.decompress((folder / "train-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / "train-labels-idx1-ubyte.gz").read_bytes())
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784) / 255
    return X, np.frombuffer(labels, np.uint8, offset=8).astype(int)


def _mlbench(name: str, target: str) -> Dataset:
    file = _installed(f"/usr/lib/R/site-library/mlbench/data/{name}.rda", "r-cran-mlbench")
    try:
        import rdata
    except ImportError:
        raise Missing("run `pip install rdata`") from None
    table = rdata.read_rda(file, default_encoding="ascii")[name]
    y = table.pop(target).cat.codes.to_numpy(int)
    return np.ascontiguousarray(table.astype(float)), y


def _wordnet() -> Dataset:
    from sklearn.feature_extraction.text import TfidfVectorizer

    folder = _installed("/usr/share/wordnet/data.noun", "wordnet-base").parent
    files = [folder / f"data.{part}" for part in ("noun", "verb", "adj", "adv")]
    lines = [line for file in files for line in file.read_text().splitlines() if line[0] != " "]
    X = TfidfVectorizer(min_df=2).fit_transform([line.split("|", 1)[1] for line in lines])
    X.sort_indices()
    return X, np.unique([line.split()[1] for line in lines], return_inverse=True)[1]


def _bundled(name: str) -> Dataset:
    from sklearn import datasets

    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return np.ascontiguousarray(X), y


def synthetic(n: int, d: int, K: int, dtype: type = np.float64, imbalance: float = 1.0) -> Dataset:
    """Overlapping Gaussian classes whose principal variances fall as 1, 1/2, 1/3...

    Each class is `imbalance` times rarer than the one before.
    """
    rng = np.random.default_rng(0)
    shares = imbalance ** -np.arange(K, dtype=float)
    y = rng.choice(K, n, p=shares / shares.sum())
    X = rng.normal(size=(n, d)) + rng.normal(size=(K, d))[y] * np.sqrt(2 * np.log(K) / d)
    mixing = np.linalg.qr(rng.normal(size=(d, d)))[0] / np.sqrt(np.arange(1, d + 1))[:, None]
    return (X @ mixing + 0.1).astype(dtype), y


def standardised(name: str) -> Dataset:
    X, y = load(name)
    deviation = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(deviation > 0, deviation, 1), y


LOADERS: dict[str, Callable[[], Dataset]] = {
    "fashion": _fashion,
    "letter-standardised": partial(standardised, "letter"),
    "letter": partial(_mlbench, "LetterRecognition", "lettr"),
    "shuttle": partial(_mlbench, "Shuttle", "Class"),
    "satellite": partial(_mlbench, "Satellite", "classes"),
    "dna": partial(_mlbench, "DNA", "Class"),
    "probe-float64": partial(synthetic, 50_000, 512, 100),
    "probe-float32": partial(synthetic, 50_000, 512, 100, np.float32),
    "wordnet": _wordnet,
    "two-classes": partial(synthetic, 100_000, 100, 2),
    "many-classes": partial(synthetic, 15_000, 64, 300),
    "wide": partial(synthetic, 500, 10_000, 5),
    "tall": partial(synthetic, 5_000_000, 10, 3),
    "square": partial(synthetic, 5_000, 5_000, 4),
    "imbalanced": partial(synthetic, 100_000, 50, 5, imbalance=10),
    "digits": partial(_bundled, "digits"),
    "wine": partial(_bundled, "wine"),
    "iris": partial(_bundled, "iris"),
}


def load(name: str) -> Dataset:
    return LOADERS[name]()
