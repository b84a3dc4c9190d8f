"""Saving, loading and pickling."""

import datetime
import decimal
import json
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from .helpers import ROOT, make_table

X, Y = make_table()
CODES = pd.factorize(Y)[0]


@pytest.mark.parametrize(
    "y",
    [
        Y,
        Y.to_numpy(str),
        Y.to_numpy("S"),
        CODES.astype(np.uint8),
        CODES / 2,
        CODES > 0,
        CODES.astype("datetime64[D]"),
        pd.cut(CODES, 3),
        pd.Series([(int(k), "é\0") for k in CODES]),
        pd.Series([datetime.date(2020, 1, k + 1) for k in CODES]),
    ],
)
def test_round_trip(y, tmp_path):
    months = pd.date_range("2020", periods=400)
    table = X.assign(age=pd.cut(X["age"], 3), month=pd.Categorical(months.to_period("Q"))).rename(
        columns={"member": 7}
    )
    model = sn.fit(table, y)
    model.save(tmp_path / "model")
    assert [file.name for file in tmp_path.iterdir()] == ["model"]
    for copy in (sn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(table), model.predict_proba(table))
        assert_array_equal(copy.classes, model.classes, strict=True)
        assert list(map(type, copy.classes)) == list(map(type, model.classes))
        assert (copy.feature_names, repr(copy)) == (model.feature_names, repr(model))


def test_a_version_1_file_opens():
    """Every release must pass this. Never regenerate the file."""
    model = sn.load(ROOT / "tests" / "model-v1.npz")
    assert model.classes.tolist() == ["bus", "car", "walk"]
    assert model.feature_names[3:] == ["city[Pune]", "member", "size[small]", "size[large]"]
    assert model.converged
    row = pd.DataFrame({"age": [50], "city": ["Oslo"], "member": [True], "size": ["large"]})
    assert_allclose(
        model.predict_proba(row),
        [[0.34121196077749333, 0.6332504137498886, 0.025537625472618168]],
        rtol=1e-12,
    )


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path, model = tmp_path / "model", sn.fit(X, Y)
    path.write_bytes(b"old")
    with (
        mock.patch("os.fsync", side_effect=OSError("disk full")),
        pytest.raises(OSError, match="full"),
    ):
        model.save(path)
    with pytest.raises(ValueError, match="Cannot save the label"):
        sn.fit(X, [decimal.Decimal(int(k)) for k in CODES]).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_bad_files(tmp_path):
    path, model = tmp_path / "model.npz", sn.fit(X, Y)
    model.save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for content in (
        b"",
        whole[:-30],
        whole[:200] + b"?" + whole[201:],
        b"a,b\n",
        pickle.dumps(model),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a model"):
            sn.load(path)
    newer = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 2}).encode()
    for changed, message in (
        ({"theta": arrays["theta"][1:]}, "damaged"),
        ({"header": np.frombuffer(newer, np.uint8)}, "version 2.*Upgrade"),
    ):
        np.savez(path, **arrays | changed)
        with pytest.raises(ValueError, match=message):
            sn.load(path)
