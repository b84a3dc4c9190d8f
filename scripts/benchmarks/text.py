"""Problems made from WordNet's glosses: word counts, and sentence embeddings."""

import os
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .sources import Dataset, debian_file, python_module

_ENCODER = "Xenova/all-MiniLM-L6-v2"
_N_EMBEDDED = 30_000  # a few minutes on one core
_N_HASHED = 2_000  # glosses with a few thousand words between them
_SMALLEST_CLASS = 16  # leaves about 600


class Synset(NamedTuple):
    key: str
    topic: str  # the lexicographer's file, one of 45
    hypernym: str | None  # a noun's first
    gloss: str


@cache
def _synsets() -> list[Synset]:
    folder = debian_file("/usr/share/wordnet/data.noun", "wordnet-base").parent
    synsets = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"data.{part}").read_text().splitlines():
            if line[0] != " ":
                head, gloss = line.split("|", 1)
                cells = head.split()
                above = [cells[i + 1] + "n" for i, cell in enumerate(cells) if cell in ("@", "@i")]
                hypernym = above[0] if above and part == "noun" else None
                synsets.append(Synset(cells[0] + cells[2], cells[1], hypernym, gloss))
    return synsets


def _sample(size: int) -> list[Synset]:
    synsets = _synsets()
    return [synsets[i] for i in np.random.default_rng(0).permutation(len(synsets))[:size]]


def _topics(synsets: list[Synset]) -> Any:
    return np.unique([synset.topic for synset in synsets], return_inverse=True)[1]


def tfidf() -> Dataset:
    from sklearn.feature_extraction.text import TfidfVectorizer

    X = TfidfVectorizer(min_df=2).fit_transform([synset.gloss for synset in _synsets()])
    return X.sorted_indices(), _topics(_synsets())


def hashed(keep_empty_columns: bool) -> Dataset:
    from sklearn.feature_extraction.text import HashingVectorizer

    synsets = _sample(_N_HASHED)
    X = HashingVectorizer().transform([synset.gloss for synset in synsets])
    return X if keep_empty_columns else X[:, np.unique(X.indices)], _topics(synsets)


def embedded_by_topic() -> Dataset:
    return _embeddings(), _topics(_sample(_N_EMBEDDED))


def embedded_by_hypernym() -> Dataset:
    """The nouns, each labelled by its nearest hypernym that gathers enough rows."""
    hypernyms = {synset.key: synset.hypernym for synset in _synsets()}

    def depth(key: str | None) -> int:
        return 1 + depth(hypernyms[key]) if key else 0

    labels = {i: s.hypernym for i, s in enumerate(_sample(_N_EMBEDDED)) if s.hypernym}
    depths = {key: depth(key) for key in hypernyms}
    for level in range(max(depths.values()), 1, -1):  # small classes join their parent's
        sizes = Counter(labels.values())
        for i, key in labels.items():
            if depths[key] == level and sizes[key] < _SMALLEST_CLASS:
                labels[i] = hypernyms[key] or key
    return _embeddings()[list(labels)], np.unique(list(labels.values()), return_inverse=True)[1]


def _embeddings() -> Any:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "softmax-numba")
    file = folder / f"glosses-{_N_EMBEDDED}.npy"
    if not file.exists():
        vectors = _embed([synset.gloss.strip() for synset in _sample(_N_EMBEDDED)])
        folder.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := file.with_suffix(".part.npy"), vectors)
        unfinished.replace(file)
    return np.load(file)


def _embed(texts: list[str]) -> Any:
    """Mean pooled and of unit length. Texts of one length run together, so none is padded."""
    download = python_module("huggingface_hub").hf_hub_download
    tokenizers, runtime = python_module("tokenizers"), python_module("onnxruntime")
    tokenizer = tokenizers.Tokenizer.from_file(download(_ENCODER, "tokenizer.json")).compile()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    network = runtime.InferenceSession(download(_ENCODER, "onnx/model.onnx"), options)
    tokens = [code.ids[: sum(code.attention_mask)] for code in map(tokenizer.encode, texts)]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, len(alike) // 64 + 1):
            ids = np.array([tokens[i] for i in batch])
            inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            vectors[batch] = network.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
