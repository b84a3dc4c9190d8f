"""Problems made from WordNet's glosses: word counts, and sentence embeddings."""

import fcntl
import os
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .sources import Dataset, debian_file, python_module

_ENCODER = "Xenova/all-MiniLM-L6-v2"
_ENCODER_WIDTH = 384
_BATCH_SIZE = 64
_N_EMBEDDED = 30_000  # a few minutes on one core
_SMALLEST_CLASS = 16  # leaves about 600 classes


class Synset(NamedTuple):
    key: str  # its offset in the file, and its part of speech
    topic: str  # the lexicographer's file, one of 45
    hypernym: str | None  # the key of a noun's first
    gloss: str


def _parse_synset(line: str) -> Synset:
    head, gloss = line.split("|", 1)
    offset, topic, part_of_speech, *rest = head.split()
    hypernym = None
    if part_of_speech == "n":
        for index, cell in enumerate(rest):
            if cell in ("@", "@i"):  # points to a hypernym, whose offset follows
                hypernym = rest[index + 1] + "n"
                break
    return Synset(offset + part_of_speech, topic, hypernym, gloss)


@cache
def _synsets() -> list[Synset]:
    folder = debian_file("/usr/share/wordnet/data.noun", "wordnet-base").parent
    synsets = []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"data.{part}").read_text().splitlines():
            if not line.startswith(" "):  # the licence is indented
                synsets.append(_parse_synset(line))
    return synsets


def _embedded_synsets() -> list[Synset]:
    synsets = _synsets()
    order = np.random.default_rng(0).permutation(len(synsets))
    return [synsets[index] for index in order[:_N_EMBEDDED]]


def _codes(labels: list[str]) -> Any:
    _, codes = np.unique(labels, return_inverse=True)
    return codes


def tfidf() -> Dataset:
    from sklearn.feature_extraction.text import TfidfVectorizer

    X = TfidfVectorizer(min_df=2).fit_transform([synset.gloss for synset in _synsets()])
    return X.sorted_indices(), _codes([synset.topic for synset in _synsets()])


def embedded_by_topic() -> Dataset:
    return _embeddings(), _codes([synset.topic for synset in _embedded_synsets()])


def embedded_by_hypernym() -> Dataset:
    """Return the nouns, each labelled by its nearest hypernym that gathers enough rows."""
    hypernyms = {synset.key: synset.hypernym for synset in _synsets()}

    def depth(key: str | None) -> int:
        return 1 + depth(hypernyms[key]) if key else 0

    depths = {key: depth(key) for key in hypernyms}
    labels = {}  # by row
    for row, synset in enumerate(_embedded_synsets()):
        if synset.hypernym:
            labels[row] = synset.hypernym

    # From the deepest level up, a small class joins its parent.
    for level in range(max(depths.values()), 1, -1):
        sizes = Counter(labels.values())
        for row, key in labels.items():
            if depths[key] == level and sizes[key] < _SMALLEST_CLASS:
                labels[row] = hypernyms[key] or key
    return _embeddings()[list(labels)], _codes(list(labels.values()))


def _embeddings() -> Any:
    """Return the embedded glosses, which are computed once and kept in the user's cache."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    file = Path(user_cache, "softmax-numba", f"glosses-{_N_EMBEDDED}.npy")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another job may be computing them
        if not file.exists():
            vectors = _embed([synset.gloss.strip() for synset in _embedded_synsets()])
            unfinished = file.with_suffix(".part.npy")
            np.save(unfinished, vectors)
            unfinished.replace(file)
    return np.load(file)


def _embed(texts: list[str]) -> Any:
    """Return a vector for each text, mean pooled and of unit length."""
    download = python_module("huggingface_hub").hf_hub_download
    tokenizers = python_module("tokenizers")
    runtime = python_module("onnxruntime")
    tokenizer = tokenizers.Tokenizer.from_file(download(_ENCODER, "tokenizer.json")).compile()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    network = runtime.InferenceSession(download(_ENCODER, "onnx/model.onnx"), options)

    tokens = []
    for text in texts:
        encoding = tokenizer.encode(text)
        length = sum(encoding.attention_mask)
        tokens.append(encoding.ids[:length])
    lengths = np.array([len(ids) for ids in tokens])

    # Texts of one length run together, so that none is padded.
    vectors = np.empty((len(texts), _ENCODER_WIDTH), np.float32)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, len(rows) // _BATCH_SIZE + 1):
            ids = np.array([tokens[row] for row in batch])
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            token_vectors = network.run(None, inputs)[0]
            vectors[batch] = token_vectors.mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
