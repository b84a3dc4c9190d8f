"""The benchmark's named problems."""

import gzip
import subprocess
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from . import factor_tables
from .report import BY
from .sources import Dataset, debian_file, python_module, r_table

_R_LIBRARY = "/usr/lib/R/site-library"
_SMALLEST_CLASS = 5
_CHARACTERS = {"analyzer": "char_wb", "ngram_range": (3, 5)}


def _fashion() -> Dataset:
    folder = debian_file("/usr/share/datasets/fashion-mnist", "dataset-fashion-mnist")
    images = gzip.decompress((folder / "train-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / "train-labels-idx1-ubyte.gz").read_bytes())
    # The offsets skip each file's header.
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28 * 28) / 255
    y = np.frombuffer(labels, np.uint8, offset=8).astype(int)
    return X, y


def _mlbench(name: str, target: str) -> Dataset:
    file = debian_file(f"{_R_LIBRARY}/mlbench/data/{name}.rda", "r-cran-mlbench")
    table = python_module("rdata").read_rda(file, default_encoding="ascii")[name]
    y = table.pop(target).cat.codes.to_numpy(int)
    return np.ascontiguousarray(table.astype(float)), y


def _without_rare_classes(X: Any, labels: Any) -> Dataset:
    _, codes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_kept = class_sizes[codes] >= _SMALLEST_CLASS
    _, y = np.unique(codes[is_kept], return_inverse=True)
    return np.ascontiguousarray(X[is_kept], float), y


def _leukaemia() -> Dataset:
    file = debian_file(f"{_R_LIBRARY}/ALL/data/ALL.rda", "r-bioc-all")
    export = f"""
        library(Biobase)
        load('{file}')
        writeBin(c(exprs(ALL)), 'X')
        writeLines(as.character(ALL$mol.biol), 'y')
    """
    with TemporaryDirectory() as folder:
        subprocess.run(["Rscript", "-e", export], cwd=folder, capture_output=True, check=True)
        labels = Path(folder, "y").read_text().splitlines()
        X = np.fromfile(Path(folder, "X")).reshape(len(labels), -1)
    return _without_rare_classes(X, labels)


def _nci60() -> Dataset:
    table = r_table("ISLR", "NCI60")
    X = table.filter(like="data.").to_numpy()
    return _without_rare_classes(X, table["labs"].to_numpy(str))


def _glosses() -> pd.DataFrame:
    """Return WordNet's glosses, each with its part of speech and its lexicographer's file."""
    folder = debian_file("/usr/share/wordnet/data.noun", "wordnet-base").parent
    records = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"data.{part}").read_text().splitlines():
            if not line.startswith(" "):  # the licence is indented
                head, gloss = line.split("|", 1)
                records.append((gloss, part, head.split()[1]))
    return pd.DataFrame(records, columns=["text", "part", "topic"])


def _tf_idf(texts: pd.Series, **terms: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(min_df=2, **terms).fit_transform(texts).sorted_indices()


def _wordnet() -> Dataset:
    glosses = _glosses()
    y, _ = pd.factorize(glosses["topic"], sort=True)
    return _tf_idf(glosses["text"]), y


def _nouns(n_classes: int, **terms: Any) -> Dataset:
    """Return a sample of the glosses of nouns on the eight commonest topics.

    The commonest `n_classes - 1` topics are classes, and the rest make up the last class.
    """
    nouns = _glosses().query("part == 'noun'")
    topics = nouns["topic"].value_counts().index[:8]
    sample = nouns[nouns["topic"].isin(topics)].sample(20_000, random_state=0)
    rank = topics.get_indexer(sample["topic"])
    return _tf_idf(sample["text"], **terms), np.minimum(rank, n_classes - 1)


def _diverted() -> Dataset:
    """Whether a flight that left New York has no arrival delay on record: one in 280."""
    from sklearn.preprocessing import OneHotEncoder, scale

    departed = r_table("nycflights13", "flights").dropna(subset="dep_delay")
    table = departed.sample(80_000, random_state=0)
    numbers = scale(table[["dep_delay", "distance", "hour"]])
    levels = OneHotEncoder().fit_transform(table[["carrier", "origin", "dest", "month"]])
    return sparse.hstack([numbers, levels], "csr"), table["arr_delay"].isna().to_numpy(int)


def _leaves() -> Dataset:
    """Return measurements of leaves, in mixed units, labelled by species."""
    table = r_table("modeldata", "leaf_id_flavia").drop(columns="rownames")
    X = table.select_dtypes("number").to_numpy()
    return _without_rare_classes(X, table["species"].to_numpy(str))


def _from_scikit_learn(name: str) -> Dataset:
    from sklearn import datasets

    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return np.ascontiguousarray(X), y


def synthetic(
    n_rows: int, n_columns: int, n_classes: int, dtype: type = np.float64, imbalance: float = 1.0
) -> Dataset:
    """Return overlapping Gaussian classes whose principal variances fall as 1, 1/2, 1/3...

    Each class is `imbalance` times rarer than the one before.
    """
    rng = np.random.default_rng(0)
    shares = imbalance ** -np.arange(n_classes, dtype=float)
    y = rng.choice(n_classes, n_rows, p=shares / shares.sum())

    X = rng.normal(size=(n_rows, n_columns))
    spread = np.sqrt(2 * np.log(n_classes) / n_columns)  # keeps the overlap alike at every size
    centres = spread * rng.normal(size=(n_classes, n_columns))
    X += centres[y]

    rotation, _ = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))
    mixing = rotation / np.sqrt(np.arange(1, n_columns + 1))[:, None]
    return (X @ mixing + 0.1).astype(dtype), y


def standardised(data: Dataset) -> Dataset:
    X, y = data
    deviation = X.std(axis=0)
    deviation[deviation == 0] = 1
    return (X - X.mean(axis=0)) / deviation, y


def _standardised_letter() -> Dataset:
    return standardised(load("letter"))


LOADERS: dict[str, Callable[[], Dataset]] = {
    "fashion": _fashion,
    "letter-standardised": _standardised_letter,
    "letter": partial(_mlbench, "LetterRecognition", "lettr"),
    "shuttle": partial(_mlbench, "Shuttle", "Class"),
    "satellite": partial(_mlbench, "Satellite", "classes"),
    "dna": partial(_mlbench, "DNA", "Class"),
    "probe-float32": partial(synthetic, 50_000, 512, 100, np.float32),
    "wordnet": _wordnet,
    "words-2": partial(_nouns, 2),
    "words-8": partial(_nouns, 8),
    "characters-2": partial(_nouns, 2, **_CHARACTERS),
    "characters-8": partial(_nouns, 8, **_CHARACTERS),
    "diverted": _diverted,
    "leaves": _leaves,
    "ALL": _leukaemia,
    "NCI60": _nci60,
    "two-classes": partial(synthetic, 100_000, 100, 2),
    "many-classes": partial(synthetic, 15_000, 64, 300),
    "wide": partial(synthetic, 500, 10_000, 5),
    "tall": partial(synthetic, 5_000_000, 10, 3),
    "square": partial(synthetic, 5_000, 5_000, 4),
    "imbalanced": partial(synthetic, 100_000, 50, 5, imbalance=10),
    "synthetic": partial(synthetic, 5_000, 10, 4),
    "digits": partial(_from_scikit_learn, "digits"),
    "wine": partial(_from_scikit_learn, "wine"),
    "iris": partial(_from_scikit_learn, "iris"),
    "cancer": partial(_from_scikit_learn, "breast_cancer"),
    "glass": partial(_mlbench, "Glass", "Type"),
    "vehicle": partial(_mlbench, "Vehicle", "Class"),
    "vowel": partial(_mlbench, "Vowel", "Class"),
}
LOADERS |= {name: partial(factor_tables.one_hot, name) for name in factor_tables.FRAMES}


@lru_cache(maxsize=2)  # the largest are 400 MB each
def load(name: str) -> Dataset:
    return LOADERS[name]()


def shape(data: Dataset) -> str:
    X, y = data
    n_rows, n_columns = X.shape
    return f"{n_rows:,} {BY} {n_columns:,}, {y.max() + 1}"
