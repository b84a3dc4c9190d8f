"""`save` and `load` take a file that is already open."""

import gzip
import io
import os
import zipfile

import pytest
from numpy.testing import assert_array_equal

import softmax_numba as sn

from ..helpers import make_gappy_table

X, Y = make_gappy_table()


@pytest.fixture(scope="module")
def model():
    return sn.fit(X, Y, missing="impute")


def assert_predicts_like(loaded, model):
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_it_is_the_same_file_and_stays_open(model, tmp_path):
    with open(tmp_path / "model", "w+b") as file:
        model.save(file)
        file.seek(0)
        assert_predicts_like(sn.load(file), model)
        assert not file.closed
    assert_predicts_like(sn.load(tmp_path / "model"), model)


def test_after_other_bytes(model):
    file = io.BytesIO()
    file.write(b"a header of the user's")
    start = file.tell()
    model.save(file)
    file.seek(start)
    assert_predicts_like(sn.load(file), model)


def test_streams_that_cannot_seek(model, tmp_path):
    reading, writing = os.pipe()  # it holds so small a model whole
    with open(writing, "wb") as file, gzip.open(file, "wb") as compressed:
        model.save(compressed)
    with open(reading, "rb") as file, gzip.open(file) as compressed:
        assert_predicts_like(sn.load(compressed), model)
    with zipfile.ZipFile(tmp_path / "bundle", "w") as bundle, bundle.open("model", "w") as file:
        model.save(file)
    with zipfile.ZipFile(tmp_path / "bundle") as bundle, bundle.open("model") as file:
        assert_predicts_like(sn.load(file), model)


def test_text_and_truncated_files_are_refused(model):
    with pytest.raises(TypeError, match="'wb'"):
        model.save(io.StringIO())
    with pytest.raises(TypeError, match="'rb'"):
        sn.load(io.StringIO())
    file = io.BytesIO()
    model.save(file)
    with pytest.raises(ValueError, match=r"nothing left to read.*seek\(0\)"):
        sn.load(file)
    with pytest.raises(ValueError, match="The file is not a model"):
        sn.load(io.BytesIO(file.getvalue()[:-30]))
