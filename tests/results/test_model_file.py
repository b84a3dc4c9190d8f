"""Saving and loading a model."""

import datetime
import decimal
import io
import json
import os
import pickle
import zipfile
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import ROOT, make_table, peak_bytes
from .models import thin_model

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
        pd.cut(CODES, 3, right=False),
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
    model = sn.load(ROOT / "tests/data" / "model-v1.npz")
    assert model.classes.tolist() == ["bus", "car", "walk"]
    assert model.feature_names[3:] == ["city[Pune]", "member", "size[small]", "size[large]"]
    assert model.converged
    assert np.isnan(model.gap)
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
    newer = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 4}).encode()
    for changed, message in (
        ({"theta": arrays["theta"][1:]}, "damaged"),
        ({"header": np.frombuffer(newer, np.uint8)}, "version 4.*Upgrade"),
    ):
        np.savez(path, **arrays | changed)
        with pytest.raises(ValueError, match=message):
            sn.load(path)


def header_of(path):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(np.load(path)["header"].tobytes(), parse_constant=refuse)


def test_a_version_2_file_opens():
    """Every release must pass this. Never regenerate the file."""
    model, row = sn.load(ROOT / "tests/data" / "model-v2.npz"), [[0] * 999 + [2]]
    assert (model.classes.tolist(), model.gap, model.coef.shape) == (["a", "b"], np.inf, (2, 1000))
    assert_array_equal(model.decision_function(row, offset=[[0, 1]]), [[11, 15]])
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(row)


@pytest.mark.parametrize(
    "width, needs_offset, version", [(10, False, 1), (10, True, 2), (1000, False, 2)]
)
def test_the_version_is_the_lowest_that_is_read_rightly(width, needs_offset, version, tmp_path):
    model = thin_model(width, [0, 9], needs_offset=needs_offset)
    model.save(tmp_path / "model")
    copy, rows = sn.load(tmp_path / "model"), np.random.default_rng(0).random((5, width))
    assert header_of(tmp_path / "model")["version"] == version
    with pytest.raises(ValueError, match="needs one") if needs_offset else nullcontext():
        copy.predict(rows)
    assert_array_equal(*[m.predict_proba(rows, offset=rows[:, :3]) for m in (copy, model)])


@pytest.mark.parametrize("gap", [1e-9, np.inf, np.nan])
def test_any_gap_is_valid_json(gap, tmp_path):
    thin_model(3, [1], gap=gap).save(tmp_path / "model")
    assert header_of(tmp_path / "model")["version"] == 1
    assert_array_equal(sn.load(tmp_path / "model").gap, gap)


def test_infinity_in_levels_and_names_is_valid_json(tmp_path):
    table = X.assign(age=pd.cut(X["age"], [-np.inf, 40, np.inf]))
    table = table.rename(columns={"city": 'to "Infinity\\', "size": "-Infinity"})
    model = sn.fit(table, Y)
    model.save(tmp_path / "model")
    assert header_of(tmp_path / "model")["version"] == 1
    copy = sn.load(tmp_path / "model")
    assert copy.feature_names == model.feature_names
    assert copy.selected == model.selected
    assert_array_equal(copy.predict_proba(table), model.predict_proba(table))


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    model = thin_model(3, [1])
    model.coef[0, 1] = np.inf
    with pytest.raises(ValueError, match="not all finite"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="is code"):
        pickle.loads(pickle.dumps(sn.infer(X, Y, formula="age").model)).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_private_file_stays_private_while_it_is_replaced(mode, tmp_path):
    path, plain, modes = tmp_path / "model", tmp_path / "plain", []
    thin_model(3, [1]).save(path)
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(mode)
    group = max(os.getgroups() if os.getuid() else [1], default=-1)
    os.chown(path, -1, group)
    before = path.stat()
    with mock.patch("os.fsync", lambda file: modes.append(os.fstat(file).st_mode & 0o777)):
        thin_model(3, [1]).save(path)
    assert modes == [0o600]
    assert (path.stat().st_mode, path.stat().st_gid) == (before.st_mode, before.st_gid)


@pytest.mark.parametrize(
    "header, arrays",
    [
        *[({key: "1"}, {}) for key in ("version", "objective", "gap", "converged", "n_iter")],
        *[({key: "abc"}, {}) for key in ("needs_offset", "n_features", "classes", "columns")],
        ({"n_iter": -1}, {}),
        ({"n_features": 9}, {}),
        ({"classes": ["a", "b", "a"]}, {}),
        ({"columns": [{"name": "a", "levels": "abcdefghijkl", "boolean": False}]}, {}),
        ({"columns": [{"name": "a", "levels": list(range(12)), "boolean": 0}]}, {}),
        ({"columns": [{"name": "a", "levels": [1] * 12, "boolean": False}]}, {}),
        ({}, {"classes": np.array([1, 2, 2])}),
        *[({}, {"features": np.array(bad)}) for bad in ([9, 0], [9, 9], [-1, 9], [0.5, 9], [9])],
        ({}, {"theta": np.zeros((3, 3), complex)}),
        ({}, {"theta": np.full((3, 3), np.nan)}),
    ],
)
def test_inconsistent_files(header, arrays, tmp_path):
    path = tmp_path / "model.npz"
    thin_model(1000, [0, 9]).save(path)
    text = json.dumps(header_of(path) | header).encode()
    np.savez(path, **dict(np.load(path)) | {"header": np.frombuffer(text, np.uint8)} | arrays)
    with pytest.raises(ValueError, match="damaged"):
        sn.load(path)


@pytest.mark.parametrize("name", ["header", "theta", "classes"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_load_allocates_no_more_than_the_file_holds(name, is_compressed, tmp_path):
    path = tmp_path / "model.npz"
    thin_model(3, [1]).save(path)
    arrays, declaration = dict(np.load(path)), io.BytesIO()
    del arrays[name]
    np.savez(path, **arrays)
    layout = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 2)}
    np.lib.format.write_array_header_1_0(declaration, layout)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED * is_compressed) as archive:
        archive.writestr(f"{name}.npy", declaration.getvalue() + bytes(16 * 10**6 * is_compressed))

    def load():
        with pytest.raises(ValueError, match="damaged"):
            sn.load(path)

    assert peak_bytes(load) < 1e6
